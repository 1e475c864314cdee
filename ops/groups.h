// What a runtime needs for the operators whose shapes depend on values.

#ifndef WEIR_OPS_GROUPS_H_
#define WEIR_OPS_GROUPS_H_

#include <cstdint>
#include <limits>

#include "weir/matrix.h"

namespace weir {

// Of rows, and of groups.
inline constexpr int64_t kMostGrouped = std::numeric_limits<int32_t>::max();

// Some of the rows of `from`: those at the first `count` of `positions`. Both are int32. `count` is
// 1 x 1, and carries any error.
struct RowChoice {
  Matrix Chosen(int64_t known_count) const;

  Matrix from, positions, count;
};

RowChoice RowsWhere(const Matrix& x, const Matrix& mask);
RowChoice DistinctCells(const Matrix& x);

}  // namespace weir

#endif  // WEIR_OPS_GROUPS_H_
