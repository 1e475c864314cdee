// Products that never build an operand whose structure is known.

#ifndef WEIR_OPS_STRUCTURED_H_
#define WEIR_OPS_STRUCTURED_H_

#include <optional>

#include "lineage/node.h"
#include "weir/linalg.h"

namespace weir {

// Of the matrix, or of the one that it is the transpose of.
Structure StructureOf(const Matrix& x);

// Whether the product may be sparse, or has a structure itself. Its consumers need to know that, so
// MatMul() cannot leave it to the planner.
bool DecidesStructure(const Matrix& a, const Matrix& b);

// MatMul(a, b, options), for operands that it has checked. Nothing if neither has a structure that
// is of use.
std::optional<Matrix> StructuredProduct(const Matrix& a, const Matrix& b,
                                        const MatMulOptions& options);

// The main diagonal of a square, as a column.
Matrix MainDiagonal(const Matrix& x);

}  // namespace weir

#endif  // WEIR_OPS_STRUCTURED_H_
