// Loop bodies that read what a library's QR or LU leaves of an equilibrated, column-major matrix.

#ifndef WEIR_KERNELS_SOLVERS_FACTOR_LOOPS_H_
#define WEIR_KERNELS_SOLVERS_FACTOR_LOOPS_H_

#include <cstdint>
#include <numbers>

#include "base/reducers.h"
#include "kernels/solvers/vector_loops.h"

namespace weir {

// Over the row-major r. Negates each row whose diagonal is negative, and gives FollowLeaders the
// same to do to q's columns.
template <typename T>
struct StoreR {
  Vectors<T> columns;
  T* r;
  int64_t* leaders;

  WEIR_INLINE void operator()(int64_t row, int64_t col) const {
    const bool is_negative = columns.at(row, row) < 0;
    if (col == row) leaders[row] = is_negative ? 1 : 0;
    const T cell = col < row ? T{0} : ldexp(columns.at(col, row), ExponentOf(columns.peaks[col]));
    r[row * columns.count + col] = is_negative ? 0 - cell : cell;
  }
};

// Once. `pivots` count from 1.
template <typename T>
struct StoreLogDet {
  Vectors<T> columns;
  const int* pivots;
  T* sign;
  T* log_abs;

  WEIR_INLINE void operator()(int64_t, int64_t) const {
    using Product = reducer::Product<double>;
    reducer::Scaled product = Product::Start();
    // What a library leaves after a pivot of 0 may not be finite.
    for (int64_t i = 0; i < columns.count && product.factor != 0; ++i) {
      const double pivot = pivots[i] == i + 1 ? columns.at(i, i) : -columns.at(i, i);
      product = Product::Merge(product, reducer::Scaled::Of(pivot, ExponentOf(columns.peaks[i])));
    }
    int shift = 0;
    const double fraction = frexp(fabs(product.factor), &shift);
    *sign = static_cast<T>(scalar::Sign(product.factor));
    *log_abs = static_cast<T>(
        log(2 * fraction) + std::numbers::ln2 * static_cast<double>(product.exponent + shift - 1));
  }
};

}  // namespace weir

#endif  // WEIR_KERNELS_SOLVERS_FACTOR_LOOPS_H_
