// Operators that map each cell, and are always fused.

#ifndef WEIR_OPS_CELLWISE_H_
#define WEIR_OPS_CELLWISE_H_

#include "lineage/op_def.h"

namespace weir {

// The attribute of a kCell is its CellOp. Operands with one row or one column are broadcast.
class CellwiseOp : public SteplessOp {
 public:
  using SteplessOp::SteplessOp;

  RowRule Rows(const Node& node, Side side) const final;
  Role FusionRole(const Node& /*node*/) const final { return Role::kCell; }
};

// 16-bit cells as floats, and any others as they are.
Matrix Widened(const Matrix& x);

}  // namespace weir

#endif  // WEIR_OPS_CELLWISE_H_
