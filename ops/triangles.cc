// Triangles are cell-wise expressions, and so fuse and split as those do.

#include "weir/cellwise.h"
#include "weir/structure.h"

namespace weir {
namespace {

// For each cell, how far to the right of the main diagonal it is.
Matrix DiagonalsOf(const Matrix& x) {
  return Transpose(Sequence(x.cols(), 0, 1, DType::kInt64)) -
         Sequence(x.rows(), 0, 1, DType::kInt64);
}

}  // namespace

Matrix LowerTriangle(const Matrix& x, int64_t diagonal) {
  return Where(DiagonalsOf(x) <= diagonal, x, 0);
}

Matrix UpperTriangle(const Matrix& x, int64_t diagonal) {
  return Where(DiagonalsOf(x) >= diagonal, x, 0);
}

}  // namespace weir
