// Operators over the rows that share an id, wherever they lie.
//
// `ids` is an int32 or int64 vector with a cell for each row, in any order. An id that is negative,
// or not below the number of groups, fails the request with InvalidArgument, which names the first.
// There are fewer than 2^31 rows, and fewer than 2^31 groups.
//
// A group's bits depend only on its own rows and their order.

#ifndef WEIR_GROUPS_H_
#define WEIR_GROUPS_H_

#include <cstdint>

#include "weir/matrix.h"

#pragma GCC visibility push(default)
namespace weir {

// A row for each group, as SegmentSum() and the others give. So an empty group gives 0, NaN, and
// the least or greatest value of the type.
Matrix GroupSum(const Matrix& x, const Matrix& ids, int64_t groups);
Matrix GroupMean(const Matrix& x, const Matrix& ids, int64_t groups);
Matrix GroupMax(const Matrix& x, const Matrix& ids, int64_t groups);
Matrix GroupMin(const Matrix& x, const Matrix& ids, int64_t groups);

// groups x 1, of int64.
Matrix GroupCount(const Matrix& ids, int64_t groups);

// rows x cols, of int64. Cell (i, j) counts the positions at which `row_ids` has i and `col_ids`
// has j.
Matrix ContingencyTable(const Matrix& row_ids, const Matrix& col_ids, int64_t rows, int64_t cols);

}  // namespace weir
#pragma GCC visibility pop

#endif  // WEIR_GROUPS_H_
