// Loop bodies that copy and check triangles.

#ifndef WEIR_KERNELS_SOLVERS_TRIANGLE_LOOPS_H_
#define WEIR_KERNELS_SOLVERS_TRIANGLE_LOOPS_H_

#include <cstdint>

#include "kernels/loop_body.h"

namespace weir {

// Over n x n, row-major. Puts zeros above the diagonal. `to` may be `from`.
template <typename T>
struct CopyLower {
  T* to;
  const T* from;
  int64_t n;

  WEIR_INLINE void operator()(int64_t row, int64_t col) const {
    to[row * n + col] = col <= row ? from[row * n + col] : T{0};
  }
};

// Over n x n, row-major. Looks only at the cells that a triangular solve uses, and raises
// `from_end` to n - k for each zero k of the diagonal.
template <typename T>
struct CheckTriangle {
  const T* cells;
  int64_t n;
  bool is_upper, has_unit_diagonal;
  int64_t* non_finite;
  int64_t* from_end;

  WEIR_INLINE void operator()(int64_t row, int64_t col) const {
    if (row == col ? has_unit_diagonal : is_upper != (col > row)) return;
    const T cell = cells[row * n + col];
    if (!isfinite(cell)) RaiseTo(non_finite, 1);
    if (row == col && cell == 0) RaiseTo(from_end, n - row);
  }
};

// Over 1 x n. Raises `from_end` to n - k where a Cholesky factor broke down at row k. The diagonal
// is checked as well as potrf's `info`, which may miss a NaN that overflow made.
template <typename T>
struct FindBadMinor {
  const T* factor;
  int64_t n;
  const int* info;
  int64_t* from_end;

  WEIR_INLINE void operator()(int64_t, int64_t k) const {
    if (*info == k + 1 || !(factor[k * n + k] > 0)) RaiseTo(from_end, n - k);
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
    return (sizeof(T) == 4 ? 0x1p-23 : 0x1p-52) * (4 + sqrt(static_cast<double>(rows)));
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
