// The dense product.

#ifndef WEIR_OPS_PRODUCTS_H_
#define WEIR_OPS_PRODUCTS_H_

#include <optional>
#include "kernels/dense/attrs.h"
#include "lineage/node.h"

namespace weir {

extern const OpDef& kMatMulOp;

class Application;

// A kMatMul of operands as they are stored, rounded once to the shape's type.
Matrix BuildProduct(const Operator& op, Nodes operands, const Shape& shape);

// Whether it is a product that a card may put on its tensor cores. It then reads slices of columns
// in place, and can do the cell-wise work that follows it.
bool TakesEpilogue(const Node& node);

// These two are for batches of products as well.
double ProductFlops(const Node& node);
Application& RequireResultType(Application& application, DType operands, DType result);

// A kMatMul, by its stored operands 0 and 1.
class ProductNode {
 public:
  explicit ProductNode(const Node& node) : node_(node), attrs_(node.attrs<MatMulAttrs>()) {}

  const Shape& shape() const { return node_.shape(); }
  const Method& method() const { return node_.op().method; }
  const NodePtr& operand(int i) const { return node_.inputs()[i]; }
  size_t bytes(int i) const { return operand(i)->shape().bytes(); }
  bool is_flipped(int i) const { return attrs_.is_flipped[i]; }
  bool allows_tf32() const { return attrs_.allows_tf32; }
  // Of its operands. It then has only the usual method.
  bool is_sixteen_bit() const { return kSixteenBitTypes.Has(operand(0)->shape().dtype); }
  // What two products must agree in to share operand i.
  int64_t flags(int i) const { return (is_flipped(i) ? 1 : 0) + (allows_tf32() ? 2 : 0); }
  // The side of an operand that the result has too, and the side that is summed over.
  Side outer(int i) const { return is_flipped(i) == (i == 1) ? Side::kRows : Side::kCols; }
  Side inner(int i) const { return Other(outer(i)); }
  int64_t terms() const { return Length(operand(0)->shape(), inner(0)); }

  // These four go by the shapes alone. A *narrow* product is X W or X'P, where the other side is
  // so narrow that a generated kernel keeps pace with a library. The number of rows plays no part.
  bool is_narrow() const;
  bool is_dot() const { return shape().cells() == 1 && terms() > 0; }
  bool is_tiny() const;
  bool suits_tensor_cores() const;
  bool is_gram() const { return operand(0)->key() == operand(1)->key() && outer(0) == outer(1); }
  // The operand that is worth sharing with other products: the other one and the result are copied,
  // so must be far smaller.
  std::optional<int> shared_operand() const;

  // Whether a generated kernel computes it, alone or fused.
  bool is_generated() const;
  // Whether it may be computed from the parts of its operands.
  bool may_split() const { return !method().is_whole && method().kind != Method::Kind::kSampled; }

  // The same product of other operands, keyed as MatMul() would key it.
  Matrix Of(Nodes operands, const Method& method) const;
  // The same for parts of these operands, which keep their place in a stack.
  Matrix Of(Nodes operands) const;

 private:
  const Node& node_;
  const MatMulAttrs attrs_;
};

}  // namespace weir

#endif  // WEIR_OPS_PRODUCTS_H_
