// Loop bodies that scale a matrix for Cholesky, and find out whether it is singular.
//
// With a diagonal near 1, rounding errors in the matrix change pivot k, relative to itself, by
// about their own size times the squared length of row k of the factor's inverse. To estimate all
// those lengths, the matrix gets a border of noise. Factoring it multiplies the noise by that
// inverse.

#ifndef WEIR_KERNELS_SOLVERS_CHOLESKY_LOOPS_H_
#define WEIR_KERNELS_SOLVERS_CHOLESKY_LOOPS_H_

#include <cstdint>

#include "kernels/solvers/numbers.h"
#include "kernels/solvers/team.h"

namespace weir {

inline constexpr int kCholeskyBorder = 8;

template <typename T>
struct Bordered {
  const T* a;  // n x n, row-major.
  int64_t n;
  Strided<T> cells;  // n + kCholeskyBorder a side. Only its lower triangle counts.
  int* exponents;    // What row and column k are divided by, as a power of two.
};

// Over 1 x n.
template <typename T>
struct MeasureDiagonal : Bordered<T> {
  WEIR_INLINE void operator()(int64_t, int64_t k) const {
    this->exponents[k] = OrZero(Exponent(this->a[k * this->n + k])) >> 1;
  }
};

// Over all of `cells`. The border's own diagonal is so large that it stays positive.
template <typename T>
struct LoadBordered : Bordered<T> {
  WEIR_INLINE void operator()(int64_t row, int64_t col) const {
    const int64_t n = this->n;
    if (col > row) return;
    T& cell = this->cells.row(row)[col];
    if (row < n) {
      cell = Scaled(this->a[row * n + col], -this->exponents[row] - this->exponents[col]);
    } else if (col < n) {
      cell = Noise(col, static_cast<int>(row - n));
    } else {
      cell = row == col ? 0x1p120F : 0;
    }
  }
};

// Over 1 x n, once it is factored. Raises `from_end` to n - k for each lost pivot k. The diagonal
// is checked as well as potrf's `info`, which may miss a NaN that overflow made.
template <typename T>
struct FindBadMinor : Bordered<T> {
  const int* info;
  int64_t* from_end;

  WEIR_INLINE void operator()(int64_t, int64_t k) const {
    const int64_t n = this->n;
    const Line<T> column = this->cells.col(k);
    double squares = 0;
    for (int i = 0; i < kCholeskyBorder; ++i) squares += double{column[n + i]} * column[n + i];
    const double errors = kEpsilon<T> * (8 + sqrt(static_cast<double>(k)));
    const bool is_sound = column[k] > 0 && errors * squares < kCholeskyBorder;
    if (!is_sound || (*info < n ? *info : n) == k + 1) RaiseTo(from_end, n - k);
  }
};

// Over n x n.
template <typename T>
struct StoreFactor : Bordered<T> {
  T* factor;

  WEIR_INLINE void operator()(int64_t row, int64_t col) const {
    factor[row * this->n + col] =
        col <= row ? Scaled(this->cells.row(row)[col], this->exponents[row]) : 0;
  }
};

}  // namespace weir

#endif  // WEIR_KERNELS_SOLVERS_CHOLESKY_LOOPS_H_
