// What is built from the operators that take indices.

#ifndef WEIR_OPS_INDEXING_H_
#define WEIR_OPS_INDEXING_H_

#include "lineage/op_def.h"

namespace weir {

class Application;

Application& RequireIndices(Application& application, const Matrix& indices);

inline Matrix AsColumn(const Matrix& x) { return Reshape(x, x.shape().cells(), 1); }

// As a column of int64. One outside [0, limit) fails the request.
Matrix CheckedIndices(const Matrix& indices, int64_t limit);

// For dense x and some of a list of indices, the first of which has that position in all of it.
Matrix GatherRows(const Matrix& x, const Matrix& indices, int64_t first_position);

// Along Side::kRows, cell (i, j) is that of x in column j and row positions(i, j). Those are int64,
// and as long as x on the other side.
Matrix GatherAlong(const Matrix& x, Side side, const Matrix& positions);

}  // namespace weir

#endif  // WEIR_OPS_INDEXING_H_
