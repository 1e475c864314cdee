// Loop bodies that check vectors, scale them by powers of two, and choose their signs.

#ifndef WEIR_KERNELS_SOLVERS_VECTOR_LOOPS_H_
#define WEIR_KERNELS_SOLVERS_VECTOR_LOOPS_H_

#include <cstdint>

#include "kernels/loop_body.h"

namespace weir {

// Over 1 x the number of cells.
template <typename T>
struct FlagNonFinite {
  const T* cells;
  int64_t* flag;

  WEIR_INLINE void operator()(int64_t, int64_t i) const {
    if (!isfinite(cells[i])) RaiseTo(flag, 1);
  }
};

// Vectors that lie one after another. A body runs over count x strands(), and takes every
// strands()th cell of one vector: few enough atomics, and coalesced loads.
template <typename T>
struct Vectors {
  static constexpr int64_t kStrandCells = 32;

  T* cells;
  int64_t count, length;
  int64_t* peaks;  // For each vector, the bits of its largest magnitude as a double.

  WEIR_INLINE int64_t strands() const { return (length + kStrandCells - 1) / kStrandCells; }
  WEIR_INLINE T& at(int64_t vector, int64_t i) const { return cells[vector * length + i]; }
};

WEIR_INLINE int ExponentOf(int64_t peak) { return static_cast<int>(peak >> 52) - 1023; }

// The peaks must start as 0.
template <typename T>
struct FindPeaks {
  Vectors<T> vectors;

  WEIR_INLINE void operator()(int64_t vector, int64_t strand) const {
    double peak = 0;
    for (int64_t i = strand; i < vectors.length; i += vectors.strands()) {
      const double size = fabs(vectors.at(vector, i));
      if (size > peak) peak = size;
    }
    RaiseTo(vectors.peaks + vector, BitCast<int64_t>(peak));
  }
};

// Divides each vector by 2^ExponentOf(its peak).
template <typename T>
struct ScaleToPeaks {
  Vectors<T> vectors;

  WEIR_INLINE void operator()(int64_t vector, int64_t strand) const {
    const double factor = ldexp(1.0, -ExponentOf(vectors.peaks[vector]));
    for (int64_t i = strand; i < vectors.length; i += vectors.strands()) {
      vectors.at(vector, i) = static_cast<T>(vectors.at(vector, i) * factor);
    }
  }
};

// Over a row-major result with `cols` columns. Reads a column-major one, and undoes the scaling:
// each column is multiplied by its peak's power of two and, if given, each row divided by its own.
template <typename T>
struct Unscale {
  T* to;
  int64_t cols;
  const T* from;
  int64_t from_rows;
  const int64_t* col_peaks;
  const int64_t* row_peaks = nullptr;

  WEIR_INLINE void operator()(int64_t row, int64_t col) const {
    const int exponent =
        ExponentOf(col_peaks[col]) - (row_peaks != nullptr ? ExponentOf(row_peaks[row]) : 0);
    to[row * cols + col] = ldexp(from[col * from_rows + row], exponent);
  }
};

// A vector's leader is its first cell within 1% of the peak. The peak itself would not do: where
// two cells tie, as in (1, -1), rounding would choose. Each word of `leaders` must start as 0, and
// ends up odd if the leader is negative.
template <typename T>
struct FindLeaders {
  Vectors<T> vectors;
  int64_t* leaders;

  WEIR_INLINE void operator()(int64_t vector, int64_t strand) const {
    const double enough = 0.99 * BitCast<double>(vectors.peaks[vector]);
    for (int64_t i = strand; i < vectors.length; i += vectors.strands()) {
      const T cell = vectors.at(vector, i);
      if (fabs(cell) < enough) continue;
      RaiseTo(leaders + vector, 2 * (vectors.length - i) + (cell < 0 ? 1 : 0));
      return;
    }
  }
};

// Over a row-major matrix. Negates the rows, or the columns, whose leaders are negative.
template <typename T>
struct FollowLeaders {
  T* cells;
  int64_t cols;
  const int64_t* leaders;
  bool by_row;

  WEIR_INLINE void operator()(int64_t row, int64_t col) const {
    T& cell = cells[row * cols + col];
    if ((leaders[by_row ? row : col] & 1) != 0) cell = 0 - cell;  // Makes no -0.0.
  }
};

}  // namespace weir

#endif  // WEIR_KERNELS_SOLVERS_VECTOR_LOOPS_H_
