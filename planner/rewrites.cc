#include "planner/rewrites.h"

#include "weir/structure.h"

namespace weir {
namespace {

// Rows cut from a bind are read from the part that has them, and the bind need not be built.
std::optional<Matrix> SliceOfRBind(const Node& slice, const Node& bind) {
  int64_t top = slice.op().ints[0];
  const int64_t left = slice.op().ints[1];
  for (const NodePtr& part : bind.inputs()) {
    if (top + slice.shape().rows <= part->shape().rows) {
      return Slice(MatrixOf(part), {top, top + slice.shape().rows},
                   {left, left + slice.shape().cols});
    }
    top -= part->shape().rows;
    if (top < 0) break;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Matrix> Rewrite(const Node& node) {
  if (node.inputs().empty()) return std::nullopt;
  const Node& input = *node.inputs()[0];
  if (node.op().op == Op::kTranspose && input.op().op == Op::kTranspose) {
    return MatrixOf(input.inputs()[0]);
  }
  if (node.op().op == Op::kSlice && input.op().op == Op::kRBind) return SliceOfRBind(node, input);
  return std::nullopt;
}

}  // namespace weir
