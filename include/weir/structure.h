// Operators that make matrices, and that move cells about. They take every cell type.

#ifndef WEIR_STRUCTURE_H_
#define WEIR_STRUCTURE_H_

#include <cstdint>

#include "absl/types/span.h"
#include "weir/matrix.h"
#include "weir/types.h"

#pragma GCC visibility push(default)
namespace weir {

// Inside a cell-wise expression these three take no memory.
Matrix Fill(int64_t rows, int64_t cols, Number value, DType dtype = DType::kDouble);
Matrix Eye(int64_t size, DType dtype = DType::kDouble);
// The column first, first + step, first + 2 * step... For an integer type, both must be whole and
// every cell must fit. Integers keep every digit.
Matrix Sequence(int64_t count, Number first = 0, Number step = 1, DType dtype = DType::kDouble);

// Free as an operand of MatMul, and for a vector.
Matrix Transpose(const Matrix& x);

// The same cells in row-major order, under another shape. Free.
Matrix Reshape(const Matrix& x, int64_t rows, int64_t cols);

// The cells of each row, or of each column, in the opposite order. So Axis::kEachCol turns the
// matrix upside down, and Axis::kAll does both.
Matrix Reverse(const Matrix& x, Axis axis = Axis::kAll);

// The positions from `begin` up to, and not including, `end`.
struct Range {
  int64_t begin = 0;
  int64_t end = 0;
};

// The ranges must lie inside x. A slice of whole rows is free: it is read in place.
Matrix Slice(const Matrix& x, Range rows);
Matrix Slice(const Matrix& x, Range rows, Range cols);
// The same for a temporary, which algebra may then look through.
Matrix Slice(Matrix&& x, Range rows);
Matrix Slice(Matrix&& x, Range rows, Range cols);

// One or more matrices of one type, stacked top to bottom or side by side.
Matrix RBind(absl::Span<const Matrix> parts);
Matrix CBind(absl::Span<const Matrix> parts);

// x with `patch`, of the same type, in place of the cells from (top, left) on. It must fit inside.
Matrix ReplaceSlice(const Matrix& x, const Matrix& patch, int64_t top, int64_t left);

// Of a matrix with one row or one column, the square matrix that has those cells on its diagonal
// and zeros elsewhere. Of any other, its main diagonal as a column.
Matrix Diag(const Matrix& x);

// x with zeros above, or below, a diagonal: the main one, or one that many columns to its right.
Matrix LowerTriangle(const Matrix& x, int64_t diagonal = 0);
Matrix UpperTriangle(const Matrix& x, int64_t diagonal = 0);

// These two give a row for each of `indices`, which is a row or column of int64 or int32, or has no
// cells. An index that is negative or too large fails the request with InvalidArgument, which names
// the first such index and its position, counted from 0.
//
// Row i is row indices[i] of x.
Matrix GatherRows(const Matrix& x, const Matrix& indices);
// Row i has `classes` cells: 1 at indices[i], and 0 elsewhere.
Matrix OneHot(const Matrix& indices, int64_t classes, DType dtype = DType::kDouble);

// For Axis::kEachRow, cell (i, j) is x(i, indices(i, j)), and one row of indices can serve every
// row of x. kEachCol does the same with columns. For kAll the indices are row-major positions, and
// the result has their shape. They are checked as for those two.
Matrix GatherAlong(const Matrix& x, const Matrix& indices, Axis axis = Axis::kEachRow);

// A copy of x in which row indices[i] is row i of `rows`, which has x's width and type. Where an
// index is repeated, its last row counts. Indices are checked as for those two. To change a few
// rows of a large matrix again and again, use a LiveTable.
Matrix ScatterRows(const Matrix& x, const Matrix& indices, const Matrix& rows);

}  // namespace weir
#pragma GCC visibility pop

#endif  // WEIR_STRUCTURE_H_
