// What is built from the operators that take indices.

#ifndef WEIR_OPS_INDEXING_H_
#define WEIR_OPS_INDEXING_H_

#include "weir/matrix.h"

namespace weir {

// For dense x and some of a list of indices, the first of which has that position in all of it.
Matrix GatherRows(const Matrix& x, const Matrix& indices, int64_t first_position);

// Cell (i, j) is that of x in column j and row rows(i, j). `rows` is int64, and as wide as x.
Matrix GatherInColumns(const Matrix& x, const Matrix& rows);

}  // namespace weir

#endif  // WEIR_OPS_INDEXING_H_
