// Operators that make matrices, and that move cells about. They take every cell type.

#ifndef WEIR_STRUCTURE_H_
#define WEIR_STRUCTURE_H_

#include <cstdint>

#include "absl/types/span.h"
#include "weir/matrix.h"
#include "weir/types.h"

namespace weir {

// Inside a cell-wise expression these three take no memory.
Matrix Fill(int64_t rows, int64_t cols, double value, DType dtype = DType::kDouble);
Matrix Eye(int64_t size, DType dtype = DType::kDouble);
// The column first, first + step, first + 2 * step... For int64, both must be whole.
Matrix Sequence(int64_t count, double first = 0, double step = 1, DType dtype = DType::kDouble);

// Free as an operand of MatMul, and for a vector.
Matrix Transpose(const Matrix& x);

// The same cells in row-major order, under another shape. Free.
Matrix Reshape(const Matrix& x, int64_t rows, int64_t cols);

// The positions from `begin` up to, and not including, `end`.
struct Range {
  int64_t begin = 0;
  int64_t end = 0;
};

// The ranges must lie inside x. A slice of whole rows is free: it is read in place.
Matrix Slice(const Matrix& x, Range rows);
Matrix Slice(const Matrix& x, Range rows, Range cols);

// One or more matrices of one type, stacked top to bottom or side by side.
Matrix RBind(absl::Span<const Matrix> parts);
Matrix CBind(absl::Span<const Matrix> parts);

}  // namespace weir

#endif  // WEIR_STRUCTURE_H_
