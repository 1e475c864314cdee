// Moving between dense and sparse. Every operator takes either format; see docs/sparse.md for which
// results stay sparse.

#ifndef WEIR_SPARSE_H_
#define WEIR_SPARSE_H_

#include <cstdint>

#include "weir/matrix.h"

#pragma GCC visibility push(default)
namespace weir {

// Of the dense side. A Matrix is row-major, so column-major cells are those of its transpose.
enum class CellOrder : uint8_t { kRowMajor, kColumnMajor };

// Stores the cells that are not 0, NaN included. Float and double only. Of a sparse matrix, this
// drops the zeros that it has stored.
Matrix ToSparse(const Matrix& x, CellOrder order = CellOrder::kRowMajor);
Matrix ToDense(const Matrix& x, CellOrder order = CellOrder::kRowMajor);

// How many cells are not 0, as a 1 x 1 int64.
Matrix NonZeros(const Matrix& x);

}  // namespace weir
#pragma GCC visibility pop

#endif  // WEIR_SPARSE_H_
