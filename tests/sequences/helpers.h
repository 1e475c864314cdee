// What the tests of attention, norms and segments share.

#ifndef WEIR_TESTS_SEQUENCES_HELPERS_H_
#define WEIR_TESTS_SEQUENCES_HELPERS_H_

#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

#include "tests/support/runtime_test.h"

namespace weir::sequences {

inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
inline constexpr double kInf = std::numeric_limits<double>::infinity();

// The distance from 1 to the next number.
inline double EpsilonOf(DType dtype) {
  return WithTypeIn<kAllFloatingTypes>(
      dtype, []<typename T>(T) -> double { return std::numeric_limits<T>::epsilon(); });
}

inline std::vector<double> Boundaries(const std::vector<int64_t>& lengths) {
  std::vector<double> offsets = {0};
  for (const int64_t length : lengths) offsets.push_back(offsets.back() + length);
  return offsets;
}

inline Matrix OffsetsOf(const std::vector<int64_t>& lengths, DType dtype = DType::kInt32) {
  return FromHost(HostOf(std::ssize(lengths) + 1, 1, Boundaries(lengths), dtype));
}

// The same cells, as columns of a wider matrix that starts `before` columns earlier.
inline Matrix Embedded(const HostMatrix& x, int64_t before, int64_t after) {
  const int64_t cols = before + x.cols() + after;
  const std::vector<double> own = CellsOf(x);
  std::vector<double> cells(x.rows() * cols, kNan);
  for (int64_t i = 0; i < std::ssize(own); ++i)
    cells[i / x.cols() * cols + before + i % x.cols()] = own[i];
  return Slice(FromHost(HostOf(x.rows(), cols, cells, x.dtype())), {0, x.rows()},
               {before, before + x.cols()});
}

// The same cells, which start one cell after an aligned address.
inline Matrix Misaligned(const HostMatrix& x) {
  std::vector<double> cells = CellsOf(x);
  cells.insert(cells.begin(), 0);
  const int64_t count = std::ssize(cells);
  return Reshape(Slice(FromHost(HostOf(count, 1, cells, x.dtype())), {1, count}), x.rows(),
                 x.cols());
}

inline std::vector<double> RowsIn(const std::vector<double>& cells, int64_t cols, Range rows) {
  return {cells.begin() + rows.begin * cols, cells.begin() + rows.end * cols};
}

}  // namespace weir::sequences

#endif  // WEIR_TESTS_SEQUENCES_HELPERS_H_
