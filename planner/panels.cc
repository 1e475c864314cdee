#include "planner/panels.h"

#include <algorithm>
#include <bit>
#include "base/shape.h"
#include "kernels/dense/indexing.h"
#include "lineage/stand_in.h"
#include "ops/application.h"
#include "ops/binds.h"
#include "ops/reductions.h"
#include "ops/states.h"
#include "planner/rows.h"
#include "weir/cellwise.h"

namespace weir {
namespace {

// `node`'s operator on those rows of its inputs, which it asks for.
Matrix OnRows(const Node& node, Range rows, int64_t reach, Method method) {
  method.is_whole = node.kind() == Op::kMatMul;
  const auto ask = [reach](const NodePtr& input, Range own) { return Ask(input, own, reach); };
  return node.def().Piece(node, {Side::kRows, rows, method, ask});
}

// Joins part(0) up to part(count - 1), first neighbours and then neighbouring pairs, as a kernel
// does. `join` is told where the later of its two starts, from the earlier's start.
template <typename Part, typename Join>
Matrix InPairs(size_t first, size_t count, CancellationPoll& poll, const Part& part,
               const Join& join) {
  if (poll.IsCancelled()) return ErrorMatrix(poll.status());
  if (count == 1) return part(first);
  const size_t half = std::bit_ceil(count) / 2;
  const Matrix earlier = InPairs(first, half, poll, part, join);
  return join(earlier, InPairs(first + half, count - half, poll, part, join), half);
}

}  // namespace

std::optional<Matrix> Splitter::Split(const NodePtr& node) {
  if (IsRequest(*node)) {
    const auto [top, reach] = node->attrs<RequestAttrs>();
    return Answer(node->inputs()[0], {top, top + node->shape().rows}, reach);
  }
  if (node->shape().cells() == 0 || IsPanels(*node) || footprints_.Fits(*node)) return std::nullopt;
  const Form form = FormOf(*node);
  if (form == Form::kWhole || (IsView(*node) && !footprints_.HasRows(*node))) return std::nullopt;
  // One that is too large to stack may yet fit once it is fused.
  if (form == Form::kByRows && node->shape().bytes() > options_.whole_budget / 32 * 15)
    return std::nullopt;
  const std::vector<Range> ranges = footprints_.Cuts(*node);
  if (ranges.empty()) return node->kind() == Op::kGatherRows ? GatherByPanels(*node) : std::nullopt;
  if (form == Form::kSummed) return Sum(*node, ranges);
  std::vector<Matrix> panels;
  panels.reserve(ranges.size());
  for (Range rows : ranges) {
    if (poll_.IsCancelled()) return ErrorMatrix(poll_.status());
    panels.push_back(Compute(node, rows, kReach));
  }
  return Stack(std::move(panels));
}

Matrix Splitter::Sum(const Node& node, const std::vector<Range>& ranges) const {
  const Method& own = node.op().method;
  const Method panel = own.kind == Method::Kind::kPanel
                           ? own
                           : Method{.kind = Method::Kind::kPanel, .size = RowsOf(node)};
  if (node.kind() == Op::kReduce) {
    const NodePtr& x = node.inputs()[0];
    const auto attrs = node.attrs<ReduceAttrs>();
    const Axis axis = attrs.axis;
    const States states(attrs.reducer, x->shape().dtype);
    const int64_t each = ReducedCount(WithLength(x->shape(), Side::kRows, Length(ranges[0])), axis);
    const Matrix total = InPairs(
        0, ranges.size(), poll_,
        [&](size_t i) { return states.Of(Ask(x, ranges[i]), axis, panel); },
        [&](const Matrix& a, const Matrix& b, int64_t between) {
          return states.Join(a, b, between * each);
        });
    return attrs.gives_states ? total : states.Finish(total, ReducedCount(x->shape(), axis));
  }
  if (SlabRows(node, options_.slab_bytes) == 0) {
    return InPairs(
        0, ranges.size(), poll_, [&](size_t i) { return OnRows(node, ranges[i], kReach, panel); },
        [](const Matrix& a, const Matrix& b, int64_t) { return a + b; });
  }
  Matrix total;
  for (Range rows : ranges) {
    if (poll_.IsCancelled()) return ErrorMatrix(poll_.status());
    const Matrix part = OnRows(node, rows, kReach, own);
    total = rows.begin == 0 ? part : total + part;
  }
  return total;
}

// Each step takes the rows that one panel of the table has, and the others from the step before.
// Indices that are on the host show which panels have none.
std::optional<Matrix> Splitter::GatherByPanels(const Node& node) const {
  const NodePtr& table = node.inputs()[0];
  const Node& known = BaseOf(*node.inputs()[1]);
  if (!footprints_.HasRows(*table)) return std::nullopt;
  const int64_t height = footprints_.RowsPerPanel(table->shape());
  const std::vector<Range> ranges = Footprints::Runs(table->shape().rows, height);
  std::vector<bool> is_wanted(ranges.size(), known.kind() != Op::kInput);
  if (ranges.empty()) return std::nullopt;
  if (known.kind() == Op::kInput) {
    for (int64_t index :
         absl::MakeSpan(static_cast<const int64_t*>(known.payload().get()), known.shape().cells()))
      is_wanted[std::clamp<int64_t>(index, 0, table->shape().rows - 1) / height] = true;
  }
  std::optional<Matrix> gathered;
  for (size_t i = 0; i < ranges.size(); ++i) {
    if (!is_wanted[i]) continue;
    if (poll_.IsCancelled()) return ErrorMatrix(poll_.status());
    const Matrix panel = Ask(table, ranges[i]);
    Nodes inputs = {NodeOf(panel), node.inputs()[1]};
    if (gathered.has_value()) inputs.push_back(NodeOf(*gathered));
    auto attrs = node.attrs<IndexingAttrs>();
    attrs.table_top = ranges[i].begin;
    attrs.table_rows = table->shape().rows;
    gathered = Reapply(node, {node.def(), attrs}, std::move(inputs), node.shape());
  }
  return gathered;
}

// Whether it is large, or comes row by row from something large within `reach` operators.
bool Splitter::IsWorthRecomputing(const Node& node, int64_t reach) const {
  const RowRule rule = RuleOf(node);
  if (rule.form != Form::kByRows) return false;
  if (footprints_.IsLarge(node) || IsSource(node)) return true;
  const Node& step = StepOf(node);
  for (size_t i = 0; reach > 0 && i < step.inputs().size(); ++i) {
    const Node& input = *step.inputs()[i];
    if (rule.Cuts(i) && !IsSource(input) &&
        (footprints_.IsLarge(input) || IsWorthRecomputing(input, reach - 1)))
      return true;
  }
  return false;
}

Matrix Splitter::Answer(NodePtr node, Range rows, int64_t reach) {
  if (NodePtr source = StandIn::SourceOf(*node, options_.asker)) node = std::move(source);
  if (footprints_.IsLeased(*node)) return Slice(MatrixOf(node), rows);
  if (NodePtr input = InputHeldBy(*node); input != nullptr && footprints_.IsLarge(*node))
    node = std::move(input);
  const bool is_checkpoint = !node->inputs().empty() && footprints_.KeptOf(*node) != nullptr &&
                             !footprints_.IsStreamed(*node);
  if (is_checkpoint || node->shape().cells() == 0 || !IsWorthRecomputing(*node, reach))
    return Slice(MatrixOf(node), rows);

  // One that is defined by its parts has their rows.
  const bool adds =
      node->kind() == Op::kMatMul || node->kind() == Op::kReduce || RuleOf(*node).needs_slabs;
  if (const std::optional<Replacement> parts = adds ? rewriter_.Rewrite(*node) : std::nullopt)
    return Ask(NodeOf(parts->matrix), rows, reach);
  replays_.Note(*node, /*in_panels=*/true);
  return Compute(node, rows, footprints_.IsLarge(*node) ? kReach : std::max<int64_t>(reach - 1, 0));
}

// Some rows of a kByRows value, from its inputs.
Matrix Splitter::Compute(const NodePtr& node, Range rows, int64_t reach) const {
  if (node->kind() == Op::kInput) return FromInput(*node, rows);
  if (node->kind() == Op::kRBind) return FromParts(*node, rows, reach);
  const int64_t slab = std::max<int64_t>(SlabRows(*node, options_.slab_bytes), 1);
  const Range slabs = {rows.begin / slab * slab,
                       std::min(RoundUp(rows.end, slab), node->shape().rows)};
  const Matrix cover = OnRows(*node, slabs, reach, node->op().method);
  return Slice(cover, {rows.begin - slabs.begin, rows.end - slabs.begin});
}

// An input's panels lie on a fixed grid, so that every request finds the same ones on the device.
Matrix Splitter::FromInput(Node& input, Range rows) const {
  const int64_t step = footprints_.RowsPerPanel(input.shape());
  std::vector<Matrix> pieces;
  for (int64_t top = rows.begin / step * step; top < rows.end; top += step) {
    const int64_t bottom = std::min(top + step, input.shape().rows);
    pieces.push_back(Slice(MatrixOf(input.RowsOfInput(top, bottom)),
                           {std::max(rows.begin, top) - top, std::min(rows.end, bottom) - top}));
  }
  return Stack(std::move(pieces));
}

Matrix Splitter::FromParts(const Node& bind, Range rows, int64_t reach) const {
  std::vector<Matrix> pieces;
  int64_t top = 0;
  for (const NodePtr& part : bind.inputs()) {
    const Range own = {std::max<int64_t>(rows.begin - top, 0),
                       std::min(rows.end - top, part->shape().rows)};
    if (own.begin < own.end) pieces.push_back(Ask(part, own, reach));
    top += part->shape().rows;
    if (top >= rows.end) break;
  }
  return Stack(std::move(pieces));
}

// Each block is rounded up, so very many small panels are stacked a few at a time.
Matrix Splitter::Stack(std::vector<Matrix> panels) const {
  const size_t most = std::max<size_t>(2, options_.budget / 32 / kBlockAlignment);
  while (panels.size() > 1) {
    std::vector<Matrix> stacks;
    for (size_t i = 0; i < panels.size(); i += most)
      stacks.push_back(
          Bound(Side::kRows, NodesOf(absl::MakeSpan(panels).subspan(i, most)), BindKind::kPanels));
    panels = std::move(stacks);
  }
  return panels[0];
}

std::vector<Matrix> PanelsOfResult(const NodePtr& node, const PlanOptions& options, bool is_held) {
  const Footprints footprints(options);
  const bool is_copied = is_held && IsView(*node) && !footprints.FitsAsCopy(*node) &&
                         !(footprints.IsStreamed(BaseOf(*node)) && !footprints.IsStreamed(*node));
  if (!is_copied && !footprints.IsStreamed(*node)) return {};
  const NodePtr source = StandIn::SourceOf(*node, options.asker);
  const NodePtr input = InputHeldBy(*node);
  const Node& actual = source != nullptr ? *source : input != nullptr ? *input : *node;
  if (FormOf(actual) != Form::kByRows) return {};
  std::vector<Matrix> panels;
  CancellationPoll poll(options);
  for (Range rows : footprints.Cuts(actual)) {
    if (poll.IsCancelled()) return {ErrorMatrix(poll.status())};
    panels.push_back(Ask(node, rows));
  }
  return panels;
}

}  // namespace weir
