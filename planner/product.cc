#include "planner/product.h"

#include <algorithm>
#include "kernels/dense/small_shapes.h"
#include "lineage/build.h"

namespace weir {

// Every thread of a row repeats the narrow work, so several columns pay only while the narrow side
// stays in registers.
bool ProductNode::is_narrow() const {
  constexpr int64_t kWidestRow = 16384;
  constexpr int64_t kMostSideBytes = 1024;
  const Shape& a = operand(0)->shape();
  const Shape& b = operand(1)->shape();
  if (a.cells() == 0 || b.cells() == 0 || (is_flipped(0) && is_flipped(1))) return false;
  const int64_t narrow = is_flipped(0) ? std::min(a.cols, b.cols) : shape().cols;
  const int64_t wide = is_flipped(0) ? std::max(a.cols, b.cols) : a.cols;
  if (narrow == 1) return true;
  if (narrow >= wide || wide > kWidestRow) return false;
  return narrow <= 3 || narrow * wide * static_cast<int64_t>(SizeOf(a.dtype)) <= kMostSideBytes;
}

bool ProductNode::is_tiny() const { return IsTinyProduct(shape(), terms()); }

std::optional<int> ProductNode::shared_operand() const {
  const size_t copied = std::min(bytes(0), bytes(1)) + shape().bytes();
  if (bytes(0) == 0 || bytes(1) == 0 || copied > std::max(bytes(0), bytes(1)) / 4)
    return std::nullopt;
  return bytes(0) >= bytes(1) ? 0 : 1;
}

bool ProductNode::is_generated() const {
  using enum Method::Kind;
  return (method().kind == kUsual || method().kind == kPanel) && is_narrow();
}

Matrix ProductNode::Of(Nodes operands, const Method& method) const {
  const Shape shape = {Length(operands[0]->shape(), outer(0)),
                       Length(operands[1]->shape(), outer(1)), node_.shape().dtype};
  Operator op = node_.op();
  op.method = method;
  for (int i = 0; i < 2; ++i) {
    if (operands[i] == operand(i) || operands[i]->op().op != Op::kTranspose) continue;
    operands[i] = NodePtr(operands[i]->inputs()[0]);
    op.ints[i] ^= 1;
  }
  return Reapply(node_, op, std::move(operands), shape);
}

Matrix ProductNode::Of(Nodes operands) const {
  return Of(std::move(operands), method().kind == Method::Kind::kStacked ? method() : Method());
}

}  // namespace weir
