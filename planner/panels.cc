#include "planner/panels.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/shape.h"
#include "lineage/build.h"
#include "memory/block.h"
#include "planner/graph.h"
#include "planner/panel_sums.h"
#include "weir/cellwise.h"
#include "weir/sparse.h"
#include "weir/structure.h"

namespace weir {
namespace {

// The third attribute of a kSlice that the planner made. A copy is never read in place. A request
// for rows adds its reach: through how many small values it may still be passed down, so that a
// panel of X serves both products of X'f(Xv).
constexpr int64_t kCopy = 1;
constexpr int64_t kRequest = 2;
constexpr int64_t kReach = 8;

// Bounds the graph that one node can become.
constexpr int64_t kMostPanels = 1 << 16;

bool IsRequest(const Node& node) {
  return node.op().op == Op::kSlice && node.op().ints[2] >= kRequest;
}

// How the rows of an operator's inputs bear on its result.
enum class Form : uint8_t {
  kWhole,   // It needs all of them at once.
  kByRows,  // Each row of the result needs only that row.
  kSummed,  // Each panel gives a part of all of the result.
};

Form FormOf(const Node& node) {
  if (node.shape().is_sparse()) return Form::kWhole;
  const Operator& op = node.op();
  switch (op.op) {
    case Op::kInput:
    case Op::kFill:
    case Op::kIndex:
    case Op::kCell:
    case Op::kCast:
    case Op::kUserCell:
    case Op::kSlice:
    case Op::kRBind:
    case Op::kCBind:
    case Op::kToDense:
      return Form::kByRows;
    case Op::kReduce:
      return op.axis() == Axis::kEachRow ? Form::kByRows : Form::kSummed;
    case Op::kUserRow:
      return op.ints[0] >= 0 && op.axis() == Axis::kEachCol ? Form::kSummed : Form::kByRows;
    case Op::kExtension:
      return op.ints[1] == 0 ? Form::kByRows : Form::kSummed;
    case Op::kMatMul:
      return op.ints[0] == 0 ? Form::kByRows : op.ints[1] == 0 ? Form::kSummed : Form::kWhole;
    default:
      return Form::kWhole;
  }
}

// Whether a panel needs only some rows of this input.
bool IsCut(const Node& node, size_t input) {
  switch (node.op().op) {
    case Op::kUserRow:
      return input == 0;
    case Op::kExtension:
      return std::cmp_less(input, node.op().ints[0]);
    case Op::kMatMul:
      return input == 0 || node.op().ints[0] != 0;
    case Op::kCell:
    case Op::kUserCell:
      return node.inputs()[input]->shape().rows == node.shape().rows;
    default:
      return true;
  }
}

Matrix MarkedSlice(const NodePtr& node, Range rows, int64_t mark) {
  const Shape& shape = node->shape();
  return Application("Slice", Nodes{node})
      .Build({Op::kSlice, {rows.begin, 0, mark}}, {rows.end - rows.begin, shape.cols, shape.dtype});
}

class Splitter {
 public:
  explicit Splitter(size_t budget) : budget_(budget) {}

  std::optional<Matrix> Split(const NodePtr& node) const {
    if (IsRequest(*node)) {
      const auto& [top, left, mark] = node->op().ints;
      return Answer(node->inputs()[0], {top, top + node->shape().rows}, mark - kRequest);
    }
    const Form form = FormOf(*node);
    if (form == Form::kWhole || IsFarFromBudget(*node) || Fits(*node) || IsStreamed(*node))
      return std::nullopt;
    const std::vector<Range> ranges = Cuts(*node);
    const auto is_request = [](const NodePtr& input) { return IsRequest(*input); };
    // A stack of panels that still does not fit would only be split into the same panels again.
    const bool is_stack = node->op().op == Op::kRBind && ranges.size() >= node->inputs().size() &&
                          std::ranges::all_of(node->inputs(), is_request);
    if (is_stack) return std::nullopt;
    if (ranges.empty()) return OnCopies(*node);
    if (form == Form::kByRows) return RBind(Panels(node, ranges));
    if (node->op().op == Op::kReduce) {
      std::vector<Matrix> panels;
      panels.reserve(ranges.size());
      for (Range rows : ranges) panels.push_back(Ask(node->inputs()[0], rows, kReach));
      return ReducePanels(node->op().reducer(), node->op().axis(), panels);
    }
    Matrix total;
    for (Range rows : ranges) {
      const Matrix part = Cast(OnRows(*node, rows, node->shape(), kReach), DType::kDouble);
      total = rows.begin == 0 ? part : total + part;
    }
    return Cast(total, node->shape().dtype);
  }

  std::vector<Matrix> PanelsOfStreamed(const NodePtr& node) const {
    if (FormOf(*node) != Form::kByRows || !IsStreamed(*node)) return {};
    return Panels(node, Cuts(*node));
  }

 private:
  bool IsLarge(const Node& node) const { return node.shape().bytes() > budget_ / 8; }

  // A quick way to know that it Fits(), for most nodes.
  bool IsFarFromBudget(const Node& node) const {
    const size_t most = budget_ / 4 / (node.inputs().size() + 1);
    const auto is_small = [&](const NodePtr& input) {
      return BlockBytes(BaseOf(*input).shape().bytes()) <= most;
    };
    return BlockBytes(node.shape().bytes()) <= most && std::ranges::all_of(node.inputs(), is_small);
  }

  bool IsStreamed(const Node& node) const {
    // Stacking needs the panels and the whole at once, each rounded up.
    if (node.shape().bytes() <= budget_ / 16 * 7) return false;
    return Footprint(BaseOf(node)) > budget_;
  }

  // The value that a view lies in, as far as a few views down.
  static const Node& BaseOf(const Node& node) {
    const Node* base = &node;
    for (int depth = 0; depth < 16 && IsView(*base); ++depth) base = base->inputs()[0].get();
    return *base;
  }

  // What its step would lease if nothing were fused.
  size_t Footprint(const Node& node) const {
    size_t bytes = BlockBytes(node.shape().bytes());
    if (IsRequest(node)) return bytes;
    const bool makes_sources = node.op().op == Op::kCell || node.op().op == Op::kUserCell;
    absl::InlinedVector<const Node*, 4> bases;
    for (const NodePtr& input : node.inputs()) {
      if (makes_sources && IsSource(*input)) continue;
      // A view of what cannot be stored is stacked from panels.
      const Node& base = BaseOf(*input);
      bases.push_back(base.shape().bytes() > budget_ ? input.get() : &base);
    }
    std::ranges::sort(bases);
    bases.erase(std::ranges::unique(bases).begin(), bases.end());
    for (const Node* base : bases)
      bytes = std::min(bytes, budget_) + BlockBytes(base->shape().bytes());
    // Room for a workspace, or for partial results.
    if (node.op().op == Op::kExtension) bytes += bytes / 2;

    if (node.op().op == Op::kReduce) bytes += bytes / (node.op().axis() == Axis::kEachCol ? 2 : 32);
    return bytes;
  }

  bool Fits(const Node& node) const {
    if (IsView(node)) return !IsStreamed(BaseOf(node));
    const auto is_streamed = [this](const NodePtr& input) { return IsStreamed(*input); };
    return Footprint(node) <= budget_ && std::ranges::none_of(node.inputs(), is_streamed);
  }

  // The same operator, on copies of its small views of large values.
  std::optional<Matrix> OnCopies(const Node& node) const {
    Nodes inputs = node.inputs();
    for (NodePtr& input : inputs) {
      if (IsLarge(*input) || !IsLarge(BaseOf(*input))) continue;
      input = NodeOf(MarkedSlice(input, {0, input->shape().rows}, kCopy));
    }
    if (node.op().op == Op::kSlice || inputs == node.inputs()) return std::nullopt;
    return Reapply(node, node.op(), std::move(inputs), node.shape());
  }

  // A power of two, so that the panels of matrices of different widths line up.
  int64_t RowsPerPanel(const Shape& shape) const {
    const size_t row_bytes = std::max<size_t>(1, shape.cols * SizeOf(shape.dtype));
    return static_cast<int64_t>(std::bit_floor(std::max<size_t>(1, budget_ / 16 / row_bytes)));
  }

  // Empty if splitting cannot help.
  std::vector<Range> Cuts(const Node& node) const {
    const bool is_summed = FormOf(node) == Form::kSummed;
    const int64_t rows = (is_summed ? *node.inputs()[0] : node).shape().rows;
    int64_t step = is_summed ? rows : RowsPerPanel(node.shape());
    size_t shared_bytes = is_summed ? node.shape().bytes() : 0;
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      const Shape& input = node.inputs()[i]->shape();
      if (IsCut(node, i)) {
        step = std::min(step, RowsPerPanel(input));
      } else {
        shared_bytes += input.bytes();
      }
    }
    // A slice of a streamed value is the one thing that a single panel changes.
    const bool is_slice = node.op().op == Op::kSlice;
    const bool helps =
        is_slice ? node.op().ints[2] != kCopy && (rows > step || !IsRequest(*node.inputs()[0]))
                 : rows > step;
    if (rows == 0 || !helps || shared_bytes > budget_ / 4 * 3 || CeilDiv(rows, step) > kMostPanels)
      return {};
    std::vector<Range> ranges;
    for (int64_t top = 0; top < rows; top += step)
      ranges.push_back({top, std::min(top + step, rows)});
    return ranges;
  }

  std::vector<Matrix> Panels(const NodePtr& node, const std::vector<Range>& ranges) const {
    std::vector<Matrix> panels;
    panels.reserve(ranges.size());
    for (Range rows : ranges) panels.push_back(Compute(node, rows, kReach));
    return panels;
  }

  static Matrix Ask(const NodePtr& node, Range rows, int64_t reach) {
    return MarkedSlice(node, rows, kRequest + reach);
  }

  // Whether it is large, or comes row by row from something large within `reach` operators.
  bool IsWorthRecomputing(const Node& node, int64_t reach) const {
    if (FormOf(node) != Form::kByRows) return false;
    if (IsLarge(node) || IsSource(node)) return true;
    for (size_t i = 0; reach > 0 && i < node.inputs().size(); ++i) {
      const Node& input = *node.inputs()[i];
      if (IsCut(node, i) && !IsSource(input) &&
          (IsLarge(input) || IsWorthRecomputing(input, reach - 1))) {
        return true;
      }
    }
    return false;
  }

  Matrix Answer(const NodePtr& node, Range rows, int64_t reach) const {
    if (IsWorthRecomputing(*node, reach)) {
      return Compute(node, rows, IsLarge(*node) ? kReach : std::max<int64_t>(reach - 1, 0));
    }
    // A view of a large value would keep all of it on the device, beside the step's other inputs.
    return IsLarge(BaseOf(*node)) ? MarkedSlice(node, rows, kCopy) : Slice(MatrixOf(node), rows);
  }

  // Some rows of a kByRows value, from its inputs.
  Matrix Compute(const NodePtr& node, Range rows, int64_t reach) const {
    Operator op = node->op();
    const Shape shape = {rows.end - rows.begin, node->shape().cols, node->shape().dtype};
    switch (op.op) {
      case Op::kInput:
        return FromInput(*node, rows);
      case Op::kIndex:
        if (node->shape().rows > 1) op.ints[0] += op.ints[1] * rows.begin;
        return Reapply(*node, op, {}, shape);
      case Op::kSlice: {
        const Matrix cut =
            Ask(node->inputs()[0], {op.ints[0] + rows.begin, op.ints[0] + rows.end}, reach);
        return Slice(cut, {0, shape.rows}, {op.ints[1], op.ints[1] + shape.cols});
      }
      case Op::kToDense:
        return ToDense(Slice(MatrixOf(node->inputs()[0]), rows));
      case Op::kRBind:
        return FromParts(*node, rows, reach);
      default:
        return OnRows(*node, rows, shape, reach);
    }
  }

  static Matrix OnRows(const Node& node, Range rows, const Shape& shape, int64_t reach) {
    Nodes inputs = node.inputs();
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!IsCut(node, i)) continue;
      // The rows may come as a view of up to an eighth of the budget, and few of those fit at once.
      const bool needs_copy = i >= 4 && !IsSource(*inputs[i]);
      inputs[i] = NodeOf(Ask(inputs[i], rows, reach));
      if (needs_copy) inputs[i] = NodeOf(MarkedSlice(inputs[i], {0, rows.end - rows.begin}, kCopy));
    }
    Operator op = node.op();
    if (op.op == Op::kUserRow) op.ints[2] += rows.begin;
    return Reapply(node, op, std::move(inputs), shape);
  }

  // An input's panels lie on a fixed grid, so that every request finds the same ones on the device.
  Matrix FromInput(Node& input, Range rows) const {
    const int64_t step = RowsPerPanel(input.shape());
    std::vector<Matrix> pieces;
    for (int64_t top = rows.begin / step * step; top < rows.end; top += step) {
      const int64_t bottom = std::min(top + step, input.shape().rows);
      pieces.push_back(Slice(MatrixOf(input.RowsOfInput(top, bottom)),
                             {std::max(rows.begin, top) - top, std::min(rows.end, bottom) - top}));
    }
    return RBind(pieces);
  }

  static Matrix FromParts(const Node& bind, Range rows, int64_t reach) {
    std::vector<Matrix> pieces;
    int64_t top = 0;
    for (const NodePtr& part : bind.inputs()) {
      const Range own = {std::max<int64_t>(rows.begin - top, 0),
                         std::min(rows.end - top, part->shape().rows)};
      if (own.begin < own.end) pieces.push_back(Ask(part, own, reach));
      top += part->shape().rows;
      if (top >= rows.end) break;
    }
    return RBind(pieces);
  }

  const size_t budget_;
};

}  // namespace

std::optional<Matrix> SplitIntoPanels(const NodePtr& node, size_t budget) {
  return Splitter(budget).Split(node);
}

std::vector<Matrix> PanelsOfStreamed(const NodePtr& node, size_t budget) {
  return Splitter(budget).PanelsOfStreamed(node);
}

}  // namespace weir
