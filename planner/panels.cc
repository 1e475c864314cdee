#include "planner/panels.h"

#include <algorithm>
#include <bit>
#include "base/host_memory.h"
#include "base/shape.h"
#include "base/status.h"
#include "kernels/dense/attrs.h"
#include "kernels/dense/indexing.h"
#include "lineage/stand_in.h"
#include "ops/application.h"
#include "ops/binds.h"
#include "ops/reductions.h"
#include "ops/segments.h"
#include "ops/states.h"
#include "planner/fused_searches.h"
#include "planner/host_indices.h"
#include "planner/long_steps.h"
#include "planner/rows.h"
#include "planner/searches.h"
#include "weir/cellwise.h"
#include "weir/sorting.h"

namespace weir {
namespace {

// `node`'s operator on those rows of its inputs, which it asks for.
Matrix OnRows(const Node& node, Range rows, Asking asking, Method method) {
  method.is_whole = node.kind() == Op::kMatMul;
  const auto ask = [asking](const NodePtr& input, Range own) { return Ask(input, own, asking); };
  return node.def().Piece(node, {Side::kRows, rows, method, ask});
}

// Joins first neighbours and then neighbouring pairs, as a kernel does. `join` is told where the
// later of its two starts, from the earlier's start.
template <typename Join>
Matrix InPairs(absl::Span<const Matrix> parts, CancellationPoll& poll, const Join& join) {
  if (parts.size() == 1) return parts[0];
  if (poll.IsCancelled()) return ErrorMatrix(poll.status());
  const size_t half = std::bit_ceil(parts.size()) / 2;
  const Matrix earlier = InPairs(parts.first(half), poll, join);
  return join(earlier, InPairs(parts.subspan(half), poll, join), half);
}

Matrix OrError(const absl::StatusOr<Matrix>& matrix) {
  return matrix.ok() ? *matrix : ErrorMatrix(matrix.status());
}

}  // namespace

std::optional<Replacement> Splitter::Split(const NodePtr& node) {
  if (IsRequest(*node)) {
    const auto [top, asking] = node->attrs<RequestAttrs>();
    return Replacement{Answer(node->inputs()[0], {top, top + node->shape().rows}, asking)};
  }
  if (node->shape().cells() == 0 || IsPanels(*node)) return std::nullopt;
  if (const Node* const request = RequestReadBy(*node);
      request != nullptr && request->attrs<RequestAttrs>().asking.cut_for == CutFor::kTime)
    return std::nullopt;
  const bool fits = footprints_.Fits(*node);
  if (!fits && IsSearchedWhole(StepOf(*node))) return std::nullopt;
  if (std::optional<Matrix> panels = fits ? std::nullopt : SplitForRoom(node))
    return Replacement{*std::move(panels)};
  if (std::optional<Matrix> panels = SplitForTime(node, fits))
    return Replacement{*std::move(panels), /*takes_key=*/true};
  if (fits) return std::nullopt;
  const absl::Status slabs = footprints_.CheckSlabs(*node);
  return slabs.ok() ? std::nullopt : std::optional(Replacement{ErrorMatrix(slabs)});
}

// Any other reader of the scores takes them in panels, which are nodes of their own.
bool Splitter::IsSearchedWhole(const Node& selector) {
  const Node* const product = ProductSearchedWhole(selector, options_);
  return product != nullptr && !rewriter_.Rewrite(*product).has_value() &&
         selectors_.try_emplace(product->key(), selector.key()).first->second == selector.key();
}

std::optional<Matrix> Splitter::SplitForRoom(const NodePtr& node) {
  const Form form = FormOf(*node);
  if (form == Form::kWhole && StepOf(*node).kind() == Op::kTopK) return SelectByPanels(*node);
  if (IsSegments(*node) && node->shape().bytes() <= options_.most_stacked_bytes())
    return SplitSegments(*node);
  if (node->kind() == Op::kGatherRows && footprints_.Crowds(*node->inputs()[0]) &&
      node->shape().bytes() <= gathered_bytes()) {
    if (std::optional<Matrix> picked = PickOnHost(*node)) return picked;
    if (std::optional<Matrix> gathered = GatherByPanels(*node)) return gathered;
  }
  if (form == Form::kWhole || (IsView(*node) && !footprints_.HasRows(*node))) return std::nullopt;
  // One that is too large to stack may yet fit once it is fused.
  if (form == Form::kByRows && node->shape().bytes() > options_.most_panelled_bytes())
    return std::nullopt;
  const std::vector<Range> ranges = footprints_.Cuts(*node);
  if (ranges.empty()) return node->kind() == Op::kGatherRows ? GatherByPanels(*node) : std::nullopt;
  return OrError(Joined(node, ranges, {}));
}

std::optional<Matrix> Splitter::SplitForTime(const NodePtr& node, bool fits) {
  const absl::StatusOr<std::vector<Range>> ranges = CutsForTime(*node, fits, options_);
  if (!ranges.ok()) return ErrorMatrix(ranges.status());
  if (ranges->empty()) return std::nullopt;
  // What lies below a panel that was cut for room must still go by rows.
  const bool is_panel = fits && RequestReadBy(*node) != nullptr;
  return OrError(Joined(node, *ranges, {.cut_for = is_panel ? CutFor::kRoom : CutFor::kTime}));
}

absl::StatusOr<std::vector<Matrix>> Splitter::Panels(size_t count, MakePanel panel) {
  const auto split = [this](const NodePtr& node) { return Split(node); };
  WEIR_RETURN_IF_ERROR(CheckPanelNodes(count, panel, split, options_.most_nodes, poll_));
  std::vector<Matrix> panels;
  panels.reserve(count);
  for (size_t i = 0; i < count; ++i) {
    if (poll_.IsCancelled()) return poll_.status();
    panels.push_back(panel(i));
  }
  return panels;
}

absl::StatusOr<Matrix> Splitter::Joined(const NodePtr& node, const std::vector<Range>& ranges,
                                        Asking asking) {
  if (FormOf(*node) == Form::kSummed) return Sum(*node, ranges, asking);
  const auto panel = [&](size_t i) { return Compute(node, ranges[i], asking); };
  WEIR_ASSIGN_OR_RETURN(std::vector<Matrix> panels, Panels(ranges.size(), panel));
  return Stack(std::move(panels));
}

absl::StatusOr<Matrix> Splitter::Sum(const Node& node, const std::vector<Range>& ranges,
                                     Asking asking) {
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
    const auto part = [&](size_t i) { return states.Of(Ask(x, ranges[i], asking), axis, panel); };
    WEIR_ASSIGN_OR_RETURN(const std::vector<Matrix> parts, Panels(ranges.size(), part));
    const Matrix total =
        InPairs(parts, poll_, [&](const Matrix& a, const Matrix& b, int64_t between) {
          return states.Join(a, b, between * each);
        });
    return attrs.gives_states ? total : states.Finish(total, ReducedCount(x->shape(), axis));
  }
  const bool has_slabs = SlabRows(node, options_.slab_bytes) > 0;
  const auto part = [&](size_t i) {
    return OnRows(node, ranges[i], asking, has_slabs ? own : panel);
  };
  WEIR_ASSIGN_OR_RETURN(const std::vector<Matrix> parts, Panels(ranges.size(), part));
  if (!has_slabs)
    return InPairs(parts, poll_, [](const Matrix& a, const Matrix& b, int64_t) { return a + b; });
  Matrix total = parts[0];
  for (const Matrix& next : absl::MakeSpan(parts).subspan(1)) {
    if (poll_.IsCancelled()) return poll_.status();
    total = total + next;
  }
  return total;
}

// Each step takes the rows that one panel of the table has, and the others from the step before.
// Indices that are on the host show which panels have none.
std::optional<Matrix> Splitter::GatherByPanels(const Node& node) {
  const NodePtr& table = node.inputs()[0];
  if (!footprints_.HasRows(*table)) return std::nullopt;
  const int64_t height = footprints_.RowsPerPanel(table->shape());
  std::vector<Range> ranges = Footprints::Runs(table->shape().rows, height);
  if (ranges.empty()) return std::nullopt;
  if (const std::optional<IndexList> ids = HostIndicesOf(*node.inputs()[1], table->shape().rows)) {
    std::vector<bool> is_wanted(ranges.size());
    for (int64_t i = 0; i < ids->count; ++i)
      is_wanted[std::clamp<int64_t>((*ids)[i], 0, ids->limit - 1) / height] = true;
    std::erase_if(ranges, [&](Range rows) { return !is_wanted[rows.begin / height]; });
  }
  const auto panels = Panels(ranges.size(), [&](size_t i) { return Ask(table, ranges[i]); });
  if (!panels.ok()) return ErrorMatrix(panels.status());
  std::optional<Matrix> gathered;
  for (size_t i = 0; i < ranges.size(); ++i) {
    if (poll_.IsCancelled()) return ErrorMatrix(poll_.status());
    Nodes inputs = {NodeOf((*panels)[i]), node.inputs()[1]};
    if (gathered.has_value()) inputs.push_back(NodeOf(*gathered));
    auto attrs = node.attrs<IndexingAttrs>();
    attrs.table_top = ranges[i].begin;
    attrs.table_rows = table->shape().rows;
    gathered = Reapply(node, {node.def(), attrs}, std::move(inputs), node.shape());
  }
  return gathered;
}

std::optional<Matrix> Splitter::PickOnHost(const Node& node) {
  static const size_t most_picked = UsableHostBytes() / kPickedInHostMemory;
  std::optional<Matrix> picked =
      OnWantedRows(node, std::min(gathered_bytes(), most_picked - picked_bytes_));
  if (picked.has_value() && picked->status().ok())
    picked_bytes_ += NodeOf(*picked)->inputs()[0]->shape().bytes();
  return picked;
}

// Bags store their rows only if the table can neither stay on the device nor be picked from on the
// host. One with fewer rows than there are ids is better read a few columns at a time.
std::optional<Matrix> Splitter::SplitSegments(const Node& node) {
  const Node& stored = *StoredRowsOf(node);
  if (!footprints_.Crowds(stored)) return ReduceByRuns(node);
  if (!IsBags(node)) {
    const std::optional<Matrix> runs = ReduceByRuns(node);
    return runs.has_value() ? runs : ReduceByColumns(node);
  }
  std::optional<Matrix> split = PickOnHost(node);
  // Each slice of columns reads all of the table.
  const auto passes = static_cast<int64_t>(stored.shape().bytes() / gathered_bytes());
  const int64_t ids_per_row = ReducedRowsOf(node).rows / stored.shape().rows;
  if (!split.has_value() && ids_per_row > passes) split = ReduceByColumns(node);
  if (!split.has_value()) split = ReduceByRuns(node);
  if (!split.has_value() && ids_per_row > 0) split = ReduceByColumns(node);
  return split.has_value() ? split : WithStoredRows(node);
}

// A segment has the same bits in any company, so any cut between two will do.
std::optional<Matrix> Splitter::ReduceByRuns(const Node& node) {
  const auto attrs = node.attrs<SegmentAttrs>();
  const Node& stored = *StoredRowsOf(node);
  const Shape x = ReducedRowsOf(node);
  size_t room = options_.budget / kPanelsInBudget;
  size_t row_bytes = RowBytes(x);
  if (attrs.gathers && footprints_.Crowds(stored)) {
    room = gathered_bytes();
    row_bytes = std::max({row_bytes, RowBytes(stored.shape()), x.cols * SizeOf(attrs.weighted)});
  } else if (attrs.gathers) {
    row_bytes = SegmentStateBytes(attrs, x) / std::max<int64_t>(x.rows, 1);
  }
  const absl::StatusOr<std::vector<SegmentRun>> runs =
      RunsOfSegments(node, static_cast<int64_t>(room / (row_bytes + kBytesPerId)));
  if (!runs.ok()) return ErrorMatrix(runs.status());
  if (runs->size() < 2 || std::ssize(*runs) > kMostPanels) return std::nullopt;
  const auto ask = [](const NodePtr& input, Range rows) { return Ask(input, rows); };
  auto panels = Panels(runs->size(), [&](size_t i) {
    return SomeSegments(node, (*runs)[i].segments, (*runs)[i].rows, ask);
  });
  return panels.ok() ? Stack(*std::move(panels)) : ErrorMatrix(panels.status());
}

std::optional<Matrix> Splitter::ReduceByColumns(const Node& node) {
  const Matrix stored = MatrixOf(StoredRowsOf(node));
  const auto width =
      static_cast<int64_t>(gathered_bytes() / (stored.rows() * SizeOf(stored.dtype())));
  if (width == 0 || width >= stored.cols()) return std::nullopt;
  const std::vector<Range> ranges = Footprints::Runs(stored.cols(), width);
  if (ranges.empty()) return std::nullopt;
  const auto slices = Panels(ranges.size(), [&](size_t i) {
    Nodes inputs = node.inputs();
    inputs[node.attrs<SegmentAttrs>().stored_input()] =
        NodeOf(Slice(stored, {0, stored.rows()}, ranges[i]));
    return Reapply(node, node.op(), std::move(inputs),
                   WithLength(node.shape(), Side::kCols, Length(ranges[i])));
  });
  return slices.ok() ? Bound(Side::kCols, NodesOf(*slices), BindKind::kPanels)
                     : ErrorMatrix(slices.status());
}

// Each panel's best are merged with the best so far, so that few wait at once.
std::optional<Matrix> Splitter::SelectByPanels(const Node& output) {
  const Node& top_k = StepOf(output);
  const NodePtr& x = top_k.inputs()[0];
  const Axis axis = top_k.attrs<SortAttrs>().axis;
  const int64_t k = output.shape().rows;
  const int64_t in_row = axis == Axis::kAll ? x->shape().cols : 1;
  const int64_t height = footprints_.RowsPerPanel(x->shape());
  const std::vector<Range> ranges = Footprints::Runs(x->shape().rows, height);
  // Only while a panel has more cells than are kept is every step below smaller than this one.
  if (ranges.size() < 3 || height * in_row < k || RequestReadBy(output) != nullptr)
    return std::nullopt;
  const auto panels = Panels(ranges.size(), [&](size_t i) { return Ask(x, ranges[i]); });
  if (!panels.ok()) return ErrorMatrix(panels.status());
  TopKResult best = TopK((*panels)[0], k, axis);
  for (size_t i = 1; i < ranges.size(); ++i) {
    if (poll_.IsCancelled()) return ErrorMatrix(poll_.status());
    const TopKResult own = TopK((*panels)[i], std::min(k, Length(ranges[i]) * in_row), axis);
    best =
        BestOfParts({best, {own.values, own.indices + ranges[i].begin * in_row}}, k, Side::kRows);
  }
  return output.attrs<OutputAttrs>().index == 0 ? best.values : best.indices;
}

// Whether it is large, or comes row by row from something large within `reach` operators.
bool Splitter::IsWorthRecomputing(const Node& node, int reach) const {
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

// Whether a reader that is not cut would compute it in its own kernel.
bool Splitter::WouldFuse(const Node& node, int reach) const {
  if (FormOf(node) != Form::kByRows) return false;
  return IsSource(node) || footprints_.IsStreamed(node) ||
         (reach > 0 && node.def().FusionRole(node) == Role::kCell && footprints_.Fits(node));
}

Matrix Splitter::Answer(NodePtr node, Range rows, Asking asking) {
  if (NodePtr source = StandIn::SourceOf(*node, options_.asker)) node = std::move(source);
  if (footprints_.IsLeased(*node)) return Slice(MatrixOf(node), rows);
  const bool is_for_room = asking.cut_for == CutFor::kRoom;
  if (NodePtr input = InputHeldBy(*node);
      is_for_room && input != nullptr && footprints_.IsLarge(*node))
    node = std::move(input);
  const bool is_checkpoint = !node->inputs().empty() && footprints_.KeptOf(*node) != nullptr &&
                             !footprints_.IsStreamed(*node);
  const int reach = asking.reach;
  if (is_checkpoint || node->shape().cells() == 0 ||
      !(is_for_room ? IsWorthRecomputing(*node, reach) : WouldFuse(*node, reach)))
    return Slice(MatrixOf(node), rows);

  // One that is defined by its parts has their rows.
  const bool adds =
      node->kind() == Op::kMatMul || node->kind() == Op::kReduce || RuleOf(*node).needs_slabs;
  if (const std::optional<Replacement> parts = adds ? rewriter_.Rewrite(*node) : std::nullopt)
    return Ask(NodeOf(parts->matrix), rows, asking);
  if (is_for_room) replays_.Note(*node, /*in_panels=*/true);
  asking.reach = is_for_room && footprints_.IsLarge(*node) ? kReach : std::max(reach - 1, 0);
  return Compute(node, rows, asking);
}

// Some rows of a kByRows value, from its inputs.
Matrix Splitter::Compute(const NodePtr& node, Range rows, Asking asking) const {
  if (node->kind() == Op::kInput) return FromInput(*node, rows);
  if (node->kind() == Op::kRBind) return FromParts(*node, rows, asking);
  const int64_t slab = std::max<int64_t>(SlabRows(*node, options_.slab_bytes), 1);
  const Range slabs = {rows.begin / slab * slab,
                       std::min(RoundUp(rows.end, slab), node->shape().rows)};
  const Matrix cover = OnRows(*node, slabs, asking, node->op().method);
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

Matrix Splitter::FromParts(const Node& bind, Range rows, Asking asking) const {
  std::vector<Matrix> pieces;
  int64_t top = 0;
  for (const NodePtr& part : bind.inputs()) {
    const Range own = {std::max<int64_t>(rows.begin - top, 0),
                       std::min(rows.end - top, part->shape().rows)};
    if (own.begin < own.end) pieces.push_back(Ask(part, own, asking));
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
  Rewriter rewriter(options);
  ReplayCount replays;
  CancellationPoll poll(options);
  const std::vector<Range> ranges = footprints.Cuts(actual);
  absl::StatusOr<std::vector<Matrix>> panels =
      Splitter(options, rewriter, replays, poll).Panels(ranges.size(), [&](size_t i) {
        return Ask(node, ranges[i]);
      });
  if (!panels.ok()) return {ErrorMatrix(panels.status())};
  return *std::move(panels);
}

}  // namespace weir
