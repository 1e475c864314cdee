// Operators that put cells in order. They take every cell type.
//
// NaN is larger than every number. All NaNs tie, and so do -0.0 and 0.0. Cells that tie stay in the
// order that they had, and every cell keeps its bits.
//
// Sort's workspace is 16 bytes a cell on the CPU. A GPU needs none to order runs of up to 2,048
// cells, and about 24 bytes a cell for longer ones. TopK needs as much for 2k cells of each run.

#ifndef WEIR_SORTING_H_
#define WEIR_SORTING_H_

#include <cstdint>

#include "weir/matrix.h"
#include "weir/types.h"

#pragma GCC visibility push(default)
namespace weir {

enum class SortOrder : uint8_t { kAscending, kDescending };

// Has the shape of x, which has at most 2^31 - 1 cells.
Matrix Sort(const Matrix& x, Axis axis = Axis::kAll, SortOrder order = SortOrder::kAscending);

// The int64 positions along the axis, row-major for kAll, from which Sort takes its cells.
Matrix ArgSort(const Matrix& x, Axis axis = Axis::kAll, SortOrder order = SortOrder::kAscending);

// Both are k x 1 for Axis::kAll, rows x k for kEachRow and k x cols for kEachCol.
struct TopKResult {
  Matrix values;
  Matrix indices;  // int64 positions along the axis; row-major for kAll.
};

// The k largest cells, largest first. k runs from 0 to the number of cells along `axis`, which is
// below 2^31. The rest are not sorted, and most are read only once.
TopKResult TopK(const Matrix& x, int64_t k, Axis axis = Axis::kAll);

// The value at rank q (n - 1) among the n cells along `axis`, for q from 0 to 1. Between two ranks
// it is interpolated, as NumPy does by default. It has the shape and type of Mean(), and like that
// is NaN if any cell is, or if there are none. x has at most 2^31 - 1 cells.
Matrix Quantile(const Matrix& x, double q, Axis axis = Axis::kAll);
Matrix Median(const Matrix& x, Axis axis = Axis::kAll);

}  // namespace weir
#pragma GCC visibility pop

#endif  // WEIR_SORTING_H_
