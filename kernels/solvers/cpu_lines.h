// The solvers' passes over contiguous cells, in a CPU's vectors. No result depends on their width.

#ifndef WEIR_KERNELS_SOLVERS_CPU_LINES_H_
#define WEIR_KERNELS_SOLVERS_CPU_LINES_H_

#include "kernels/solvers/numbers.h"

namespace weir {

// A row of a matrix times a vector.
struct RowProduct {
  double sum;      // Computed in twice the precision of the cells.
  double squares;  // Of its terms.
};

// For float and double. Those that give a bool read exponents from the bits, and so give false if a
// cell is subnormal or not finite. What they have written is then of no use.
template <typename T>
struct CpuLines {
  // The largest magnitude, or NaN if there is one.
  static T Peak(const T* cells, int count);

  // Of the cells, once each is divided by 2 to the power of its `crossing`.
  static bool Measure(const T* cells, const int* crossing, int count, Exponents& found);

  // For each cell that is not 0, raises its `most` to its exponent less `own`, and its
  // `negated_least` to the negative of that.
  static bool Widen(const T* cells, int own, int count, int* most, int* negated_least);

  // Multiplies each cell by `own` times its `crossing`. `to` may be `cells`.
  static void Scale(const T* cells, T own, const T* crossing, int count, T* to);

  // The cells, scaled likewise, times a vector whose cells have 26 bits at most.
  static RowProduct Multiply(const T* cells, T own, const T* crossing, const T* vector, int count);
};

}  // namespace weir

#endif  // WEIR_KERNELS_SOLVERS_CPU_LINES_H_
