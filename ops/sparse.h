// The sparse paths of operators. Each takes operands that its public function has checked, of which
// at least one is sparse.

#ifndef WEIR_OPS_SPARSE_H_
#define WEIR_OPS_SPARSE_H_

#include <optional>

#include "kernels/sparse/entry_program.h"
#include "lineage/node.h"
#include "weir/structure.h"

namespace weir {

// Of (operands).
struct SparseCellAttrs {
  CellOp op;
  uint8_t lead;       // The operand that has its pattern.
  uint8_t absorbing;  // A bit for each operand whose zeros give 0, whatever the others are.
};

extern const OpDef& kSparseReduceOp;

// Nothing if the result is dense.
std::optional<Matrix> SparseCell(CellOp op, Nodes operands, const Shape& shape);
Matrix SparseCast(const Matrix& x, DType dtype);
Matrix SparseReduce(Reducer reducer, const Matrix& x, Axis axis);
Matrix SparseMatMul(const Matrix& a, const Matrix& b);
Matrix SparseTranspose(const Matrix& x);
Matrix SparseSlice(const Matrix& x, Range rows, Range cols);
Matrix SparseGather(const Matrix& x, const Matrix& indices);
Matrix SparseBind(Side side, absl::Span<const Matrix> parts);

// `program` on `inputs`, which is how the planner computes `root`: a kSparseCell, kSparseCast,
// kSparseReduce or kSparseMatMul.
Matrix OverEntries(EntryProgram program, Nodes inputs, const Node& root);
// Null for any node that did not come from that.
const EntryProgram* EntryProgramOf(const Node& node);

// The operand of a kSparseCell or kSparseCast that has its entries in the same cells, or else null.
const NodePtr* PatternOperand(const Node& node);
// Sparse matrices with equal keys here have their entries in the same cells. It is the payload of
// those two operators, and of a held value. Null for a dense matrix.
std::shared_ptr<const Key> PatternOf(const Node& node);

}  // namespace weir

#endif  // WEIR_OPS_SPARSE_H_
