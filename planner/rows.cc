#include "planner/rows.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include "kernels/fused/order.h"
#include "memory/block.h"
#include "planner/product.h"

namespace weir {
namespace {

bool IsScan(Op op) {
  return op == Op::kCumSum || op == Op::kCumProduct || op == Op::kCumMin || op == Op::kCumMax;
}

size_t RowBytes(const Shape& shape) { return shape.cols * SizeOf(shape.dtype); }

bool MayBeMisaligned(const Node& node) {
  const Node* view = &node;
  for (int depth = 0; depth < 16 && IsView(*view); ++depth, view = view->inputs()[0].get()) {
    const auto& [top, left, unused] = view->op().ints;
    const Shape& whole = view->inputs()[0]->shape();
    if ((top * whole.cols + left) * SizeOf(whole.dtype) % 16 != 0) return true;
  }
  return false;
}

Form FormOfProduct(const ProductNode& product) {
  const Method& method = product.method();
  if (product.is_flipped(0)) {
    const bool has_own_order =
        method.kind == Method::Kind::kSampled || method.kind == Method::Kind::kApart;
    return product.is_flipped(1) || has_own_order ? Form::kWhole : Form::kSummed;
  }
  const bool is_in_stack = method.kind == Method::Kind::kStacked && !method.shares_left;
  return is_in_stack || method.kind == Method::Kind::kApart ? Form::kWhole : Form::kByRows;
}

// The states that a reduction of each column leaves, to be joined.
size_t PartialBytes(const Node& node, size_t slab_bytes) {
  const Shape& x = node.inputs()[0]->shape();
  const RowOrder order = RowOrder::Of(node.op(), x, slab_bytes);
  if (node.op().op == Op::kReduce) {
    if (node.op().axis() != Axis::kEachCol) return x.bytes() / 32;
    return ColumnStateBytes(order, x, StateBytes(node.op().reducer(), x.dtype));
  }
  const Shape& other = node.inputs()[1]->shape();
  if (node.op().ints[0] == 0) return x.bytes() / 32;
  const Shape& wide = x.cols >= other.cols ? x : other;
  return ColumnStateBytes(RowOrder::Of(node.op(), wide, slab_bytes), wide,
                          std::min(RowBytes(x), RowBytes(other)));
}

}  // namespace

Form FormOf(const Node& node) {
  if (node.shape().is_sparse()) return Form::kWhole;
  const Node& step = StepOf(node);
  const Operator& op = step.op();
  if (IsScan(op.op) || op.op == Op::kSort || op.op == Op::kTopK)
    return op.axis() == Axis::kEachRow ? Form::kByRows : Form::kWhole;
  switch (op.op) {
    case Op::kInput:
    case Op::kFill:
    case Op::kIndex:
    case Op::kRandomUniform:
    case Op::kRandomNormal:
    case Op::kCell:
    case Op::kCast:
    case Op::kUserCell:
    case Op::kSlice:
    case Op::kReshape:
    case Op::kRBind:
    case Op::kCBind:
    case Op::kReplaceSlice:
    case Op::kOneHot:
    case Op::kToDense:
    case Op::kJoinStates:
      return Form::kByRows;
    case Op::kTranspose:
      return IsView(step) ? Form::kByRows : Form::kWhole;
    case Op::kGatherRows:  // One that has a panel of the table is not cut further.
      return op.ints[1] == 0 ? Form::kByRows : Form::kWhole;
    case Op::kFoldStates:
      return op.ints[1] == 1 ? Form::kByRows : Form::kWhole;
    case Op::kReduce:
      return op.axis() == Axis::kEachRow ? Form::kByRows : Form::kSummed;
    case Op::kUserRow:
      return op.ints[0] >= 0 && op.axis() == Axis::kEachCol ? Form::kSummed : Form::kByRows;
    case Op::kExtension:
      return op.ints[1] == 0 ? Form::kByRows : Form::kSummed;
    case Op::kMatMul:
      return FormOfProduct(ProductNode(step));
    default:
      return Form::kWhole;
  }
}

bool IsCut(const Node& step, size_t input) {
  switch (step.op().op) {
    case Op::kUserRow:
      return input == 0;
    case Op::kExtension:
      return std::cmp_less(input, step.op().ints[0]);
    case Op::kMatMul:
      return input == 0 || step.op().ints[0] != 0;
    case Op::kGatherRows:
      return input == 1;
    case Op::kCell:
    case Op::kUserCell:
      return step.inputs()[input]->shape().rows == step.shape().rows;
    default:
      return true;
  }
}

int64_t RowsOf(const Node& node) {
  return (FormOf(node) == Form::kSummed ? *node.inputs()[0] : node).shape().rows;
}

bool UsesLibrary(const Node& node) {
  switch (node.op().op) {
    case Op::kMatMul: {
      const Method::Kind kind = node.op().method.kind;
      const ProductNode product(node);
      return kind == Method::Kind::kStacked ||
             (kind != Method::Kind::kSampled && kind != Method::Kind::kApart &&
              !product.is_generated());
    }
    case Op::kExtension:
    case Op::kSolve:
    case Op::kSolveTriangular:
    case Op::kCholesky:
    case Op::kLeastSquares:
    case Op::kSymmetricEigen:
    case Op::kSvd:
      return true;
    default:
      return false;
  }
}

int64_t SlabRows(const Node& node, size_t slab_bytes) {
  const Op op = node.op().op;
  if (!UsesLibrary(node) && op != Op::kUserRow) return 0;
  const Form form = FormOf(node);
  if (form == Form::kWhole || (op == Op::kUserRow && form == Form::kByRows)) return 0;

  // Every member of a stack must come to the same number, so its own operand and result play no
  // part.
  const Method& method = node.op().method;
  const bool is_stacked = method.kind == Method::Kind::kStacked;
  size_t widest = is_stacked ? method.size * SizeOf(node.shape().dtype) : 1;
  size_t shared = 0;
  size_t alignment = is_stacked ? sizeof(float) : 16;
  const auto count = [&](const Shape& shape, bool is_cut) {
    if (!is_cut) shared += shape.bytes();
    if (is_cut) widest = std::max(widest, RowBytes(shape));
    if (is_cut) alignment = std::gcd(alignment, RowBytes(shape));
  };
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    if (!is_stacked || (i == 0) == method.shares_left)
      count(node.inputs()[i]->shape(), IsCut(node, i));
  }
  if (!is_stacked) count(node.shape(), form == Form::kByRows);
  // What each slab reads or writes again must not dwarf it.
  const size_t bytes = std::clamp(shared / 4, slab_bytes, 4 * slab_bytes);
  return static_cast<int64_t>(std::max(std::bit_floor(bytes / widest), 16 / alignment));
}

size_t OwnBytes(const Node& node, size_t slab_bytes) {
  const Node& step = StepOf(node);
  size_t bytes = BlockBytes(step.shape().bytes());
  for (const Shape& result : step.results()) bytes += BlockBytes(result.bytes());
  const Op op = step.op().op;
  if (op == Op::kSort || op == Op::kTopK) return bytes + 32 * step.inputs()[0]->shape().cells();
  if (op == Op::kReduce || (op == Op::kMatMul && ProductNode(step).is_generated()))
    return bytes + BlockBytes(PartialBytes(step, slab_bytes));
  const int64_t slab = SlabRows(step, slab_bytes);
  if (slab == 0) return bytes;

  // A slab's part of a sum, an aligned copy of a slab or two, and the library's own workspace.
  const int64_t rows = std::min(slab, RowsOf(step));
  size_t extra = FormOf(step) == Form::kSummed && rows < RowsOf(step) ? bytes : 0;
  for (size_t i = 0; i < step.inputs().size(); ++i) {
    const Node& input = *step.inputs()[i];
    if (MayBeMisaligned(input) || (op == Op::kExtension && IsCut(step, i)))
      extra += BlockBytes(IsCut(step, i) ? rows * RowBytes(input.shape()) : input.shape().bytes());
  }
  if (const Method& method = step.op().method; method.kind == Method::Kind::kStacked) {
    const int64_t longest = std::max(rows, step.inputs()[method.shares_left ? 0 : 1]->shape().cols);
    extra += 2 * longest * method.size * SizeOf(step.shape().dtype);
  }
  return bytes + extra + slab_bytes;
}

}  // namespace weir
