// The sparse paths of operators. Each takes operands that its public function has checked, of which
// at least one is sparse.

#ifndef WEIR_LINEAGE_SPARSE_OPS_H_
#define WEIR_LINEAGE_SPARSE_OPS_H_

#include <optional>

#include "lineage/node.h"
#include "weir/structure.h"

namespace weir {

// Nothing if the result is dense.
std::optional<Matrix> SparseCell(CellOp op, Nodes operands, const Shape& shape);
Matrix SparseCast(const Matrix& x, DType dtype);
Matrix SparseReduce(Reducer reducer, const Matrix& x, Axis axis);
Matrix SparseMatMul(const Matrix& a, const Matrix& b);
Matrix SparseTranspose(const Matrix& x);
Matrix SparseSlice(const Matrix& x, Range rows, Range cols);
Matrix SparseGather(const Matrix& x, const Matrix& indices);
// `op` is kRBind or kCBind.
Matrix SparseBind(Op op, absl::Span<const Matrix> parts);

// The operand of a kSparseCell or kSparseCast that has its entries in the same cells, or else null.
const NodePtr* PatternOperand(const Node& node);
// Sparse matrices with equal keys here have their entries in the same cells. It is the payload of
// those two operators, and of a held value. Null for a dense matrix.
std::shared_ptr<const Key> PatternOf(const Node& node);

}  // namespace weir

#endif  // WEIR_LINEAGE_SPARSE_OPS_H_
