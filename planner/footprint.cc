#include "planner/footprint.h"

#include <algorithm>
#include <bit>
#include "absl/strings/str_cat.h"
#include "base/shape.h"
#include "lineage/stand_in.h"
#include "lineage/task_call.h"
#include "ops/application.h"
#include "planner/partitions.h"
#include "planner/rows.h"

namespace weir {
namespace {

class RequestOp final : public SteplessOp {
 public:
  constexpr RequestOp() : SteplessOp({.name = "Rows", .takes = kAllTypes}) {}

  RowRule Rows(const Node&, Side) const override {
    return {.form = Form::kByRows, .is_aligned = false};
  }
  Matrix Piece(const Node& node, const Cut& cut) const override {
    const int64_t top = node.attrs<RequestAttrs>().top;
    return cut.rows_of(node.inputs()[0], {top + cut.range.begin, top + cut.range.end});
  }
};

constexpr RequestOp kRequest;

}  // namespace

Matrix Ask(const NodePtr& node, Range rows, Asking asking) {
  return Application({kRequest, RequestAttrs{rows.begin, asking}}, Nodes{node})
      .Build(WithLength(node->shape(), Side::kRows, Length(rows)));
}

bool IsRequest(const Node& node) { return &node.def() == &kRequest; }

const Node* RequestReadBy(const Node& node) {
  for (const NodePtr& input : StepOf(node).inputs()) {
    if (IsRequest(*input)) return input.get();
  }
  return nullptr;
}

NodePtr InputHeldBy(const Node& node) {
  if (node.kind() != Op::kHeld || node.shape().is_sparse()) return nullptr;
  return std::static_pointer_cast<Node>(std::const_pointer_cast<void>(node.payload()));
}

const Node& BaseOf(const Node& node) {
  const Node* base = &node;
  for (int depth = 0; depth < 16 && IsView(*base); ++depth) base = base->inputs()[0].get();
  return *base;
}

std::shared_ptr<const Attachment> Footprints::KeptOf(const Node& node) const {
  return options_.store != nullptr ? KeeperOf(node).first->FindAttachment(options_.store) : nullptr;
}

bool Footprints::IsLeased(const Node& node) const {
  const std::shared_ptr<const Attachment> kept = KeptOf(node);
  return kept != nullptr && kept->claims[KeeperOf(node).second]->seems_leased();
}

bool Footprints::HasRows(const Node& node) const {
  const Node& base = BaseOf(node);
  if (const NodePtr source = StandIn::SourceOf(base, options_.asker)) return HasRows(*source);
  return FormOf(base) == Form::kByRows || InputHeldBy(base) != nullptr;
}

size_t Footprints::StoredBytes(const Node& node) const {
  return IsLeased(node) ? 0 : BlockBytes(node.shape().bytes());
}

// What its step would lease if nothing were fused.
size_t Footprints::Of(const Node& node) const {
  if (IsRequest(node) || node.inputs().empty()) return StoredBytes(node);
  const Node& step = StepOf(node);
  const bool makes_sources = step.kind() == Op::kCell || step.kind() == Op::kUserCell;
  absl::InlinedVector<const Node*, 4> bases;
  for (const NodePtr& input : step.inputs()) {
    if (makes_sources && IsSource(*input)) continue;
    // A view of what cannot be stored is stacked from panels.
    const Node& base = BaseOf(*input);
    bases.push_back(StoredBytes(base) > options_.budget ? input.get() : &base);
  }
  std::ranges::sort(bases);
  bases.erase(std::ranges::unique(bases).begin(), bases.end());
  size_t bytes = OwnBytes(node, options_.slab_bytes);
  if (ScoresBind(node)) bytes += node.shape().bytes();  // Its parts, beside their join.
  for (const Node* base : bases) bytes = std::min(bytes, options_.budget + 1) + StoredBytes(*base);
  return bytes;
}

bool Footprints::IsStreamed(const Node& node, int depth) const {
  constexpr int kDeepest = 4;
  if (node.shape().bytes() <= options_.most_stacked_bytes()) return false;
  const Node& base = BaseOf(node);
  if (const NodePtr source = StandIn::SourceOf(base, options_.asker))
    return IsStreamed(*source, depth);
  // Nothing is cut finer than a row, or than a slab.
  if (IsLeased(base) ||
      base.shape().rows <= std::max<int64_t>(SlabRows(base, options_.slab_bytes), 1))
    return false;
  if (Of(base) > options_.budget) return true;
  if (IsRequest(base)) return true;  // Its answer may be a stack.
  return std::ranges::any_of(StepOf(base).inputs(), [&](const NodePtr& input) {
    return depth < kDeepest && IsStreamed(*input, depth + 1);
  });
}

bool Footprints::Fits(const Node& node) const {
  const Nodes& inputs = StepOf(node).inputs();
  // Most nodes are so far from the budget that no workspace matters.
  const size_t little = options_.budget / kLittleInBudget / (inputs.size() + 1);
  const auto is_little = [&](const NodePtr& input) {
    return BaseOf(*input).shape().bytes() <= little;
  };
  if (node.shape().bytes() <= little && little >= kBlockAlignment &&
      std::ranges::all_of(inputs, is_little))
    return true;
  if (IsView(node)) return !IsStreamed(BaseOf(node));
  return Of(node) <= options_.budget &&
         std::ranges::none_of(inputs, [this](const NodePtr& input) { return IsStreamed(*input); });
}

bool Footprints::FitsAsCopy(const Node& view) const {
  const size_t base = StoredBytes(BaseOf(view));
  return BlockBytes(view.shape().bytes()) + base <= options_.budget;
}

absl::Status Footprints::CheckSlabs(const Node& node) const {
  const int64_t slab = SlabRows(node, options_.slab_bytes);
  if (slab == 0 || RowsOf(node) / slab <= kMostSlabs) return absl::OkStatus();
  size_t bytes = StoredBytes(node);
  for (const NodePtr& input : node.inputs()) {
    if (!IsLeased(BaseOf(*input))) bytes = std::max(bytes, StoredBytes(*input));
  }
  if (bytes <= options_.whole_budget) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat(DescribeCall(node.name(), node.inputs()), ": needs at least ", bytes,
                   " bytes at once, and the device budget is ", options_.whole_budget));
}

int64_t Footprints::RowsPerPanel(const Shape& shape) const {
  const size_t row_bytes = std::max<size_t>(1, RowBytes(shape));
  return static_cast<int64_t>(
      std::bit_floor(std::max<size_t>(1, options_.budget / kPanelsInBudget / row_bytes)));
}

std::vector<Range> Footprints::Cuts(const Node& node) const {
  const Node& step = StepOf(node);
  const Op op = step.kind();
  const RowRule rule = RuleOf(node);
  const bool is_summed = rule.form == Form::kSummed;
  const int64_t rows = RowsOf(node);
  if (rows == 0) return {};
  int64_t height = is_summed ? int64_t{1} << 62 : RowsPerPanel(node.shape());
  size_t shared_bytes = is_summed ? node.shape().bytes() : 0;
  size_t spare = options_.budget;  // Beside the largest input that can only be loaded whole.
  Shape widest = {rows, 0};
  size_t least_cell = sizeof(float);  // An input that is a cast is not stored.
  for (size_t i = 0; i < step.inputs().size(); ++i) {
    const Node& input = *step.inputs()[i];
    if (!rule.Cuts(i)) {
      if (!step.def().traits().reads_only_its_result) shared_bytes += StoredBytes(input);
    } else if (input.shape().rows == rows || op == Op::kSlice || op == Op::kRBind) {
      height = std::min(height, RowsPerPanel(input.shape()));
      widest.cols = std::max(widest.cols, input.shape().cols);
      const Node& stored =
          input.kind() == Op::kCast && !input.inputs().empty() ? *input.inputs()[0] : input;
      least_cell = std::min(least_cell, SizeOf(stored.shape().dtype));
      if (const Node& base = BaseOf(input); !HasRows(base) && StoredBytes(base) < options_.budget)
        spare = std::min(spare, options_.budget - StoredBytes(base));
    }
  }
  // A workspace of several times its input, as a sort's is, must fit too.
  if (!is_summed && !rule.needs_slabs &&
      step.def().WorkspaceBytes(step, 0, options_.slab_bytes) > 2 * widest.bytes())
    height = std::max<int64_t>(height / 4, 1);
  if (shared_bytes > MostSharedBytes(options_.budget)) return {};
  for (size_t room = options_.budget / 8;
       room > spare && height > 1 && rows / height < kMostPanels / 4; room /= 2)
    height /= 2;

  const int64_t least = LeastPanelRows(node, options_.slab_bytes);
  height = is_summed && rule.needs_slabs ? least : std::max(height, least);
  // If not even a panel and its result fit, the many steps would only fail later.
  const Shape part =
      is_summed ? node.shape() : WithLength(node.shape(), Side::kRows, std::min(height, rows));
  const size_t read = std::min(height, rows) * widest.cols * least_cell;
  if (BlockBytes(part.bytes()) + BlockBytes(read) > options_.whole_budget) return {};
  // A view of a streamed value is the one thing that a single panel changes.
  const bool is_view = op == Op::kSlice || IsView(node);
  const bool helps = rows > height || (is_view && !IsRequest(BaseOf(*node.inputs()[0])));
  return helps ? Runs(rows, height) : std::vector<Range>();
}

std::vector<Range> Footprints::Runs(int64_t rows, int64_t step) {
  std::vector<Range> ranges;
  for (int64_t top = 0; top < rows && CeilDiv(rows, step) <= kMostPanels; top += step)
    ranges.push_back({top, std::min(top + step, rows)});
  return ranges;
}

}  // namespace weir
