// Loop bodies that copy a triangle, and that test the rank of a QR factorisation.

#ifndef WEIR_KERNELS_SOLVERS_TRIANGLE_LOOPS_H_
#define WEIR_KERNELS_SOLVERS_TRIANGLE_LOOPS_H_

#include <cstdint>

#include "kernels/solvers/numbers.h"

namespace weir {

// Over n x n, row-major. Puts zeros above the diagonal.
template <typename T>
struct CopyLower {
  T* to;
  const T* from;
  int64_t n;

  WEIR_INLINE void operator()(int64_t row, int64_t col) const {
    to[row * n + col] = col <= row ? from[row * n + col] : T{0};
  }
};

// The upper triangle R of a column-major QR factorisation.
//
// Column k of R's inverse gives the combination of columns 0 to k that comes closest to nothing,
// scaled to leave a remainder of length 1. Column k is lost if that remainder is within the
// rounding error of the combination's terms. Scaling a column changes neither.
template <typename T>
struct RankTest {
  T* r;
  int64_t rows, n;
  T* inverse;  // n x n.
  T* norms;
  int64_t* from_end;  // Raised to n - k for each lost column k.

  WEIR_INLINE double tolerance() const {
    return kEpsilon<T> * (4 + sqrt(static_cast<double>(rows)));
  }
};

// Over 1 x n. Finds the norms and makes `inverse` the identity. A column that is plainly lost gets
// a diagonal of 1, so that dividing by it does not spoil the test of those before.
template <typename T>
struct BeginRankTest : RankTest<T> {
  WEIR_INLINE void operator()(int64_t, int64_t k) const {
    T* const column = this->r + k * this->rows;
    double squares = 0;
    for (int64_t j = 0; j <= k; ++j) squares += static_cast<double>(column[j]) * column[j];
    this->norms[k] = static_cast<T>(sqrt(squares));
    for (int64_t j = 0; j < this->n; ++j) this->inverse[k * this->n + j] = j == k ? 1 : 0;
    if (fabs(column[k]) > this->tolerance() * this->norms[k]) return;
    RaiseTo(this->from_end, this->n - k);
    column[k] = 1;
  }
};

// Over 1 x n, once `inverse` is the inverse.
template <typename T>
struct EndRankTest : RankTest<T> {
  WEIR_INLINE void operator()(int64_t, int64_t k) const {
    double terms = 0;
    for (int64_t j = 0; j <= k; ++j) terms += fabs(this->inverse[k * this->n + j]) * this->norms[j];
    if (!(this->tolerance() * terms < 1)) RaiseTo(this->from_end, this->n - k);
  }
};

}  // namespace weir

#endif  // WEIR_KERNELS_SOLVERS_TRIANGLE_LOOPS_H_
