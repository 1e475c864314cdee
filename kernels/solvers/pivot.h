// When a pivot counts as zero. Compiled for both devices.

#ifndef WEIR_KERNELS_SOLVERS_PIVOT_H_
#define WEIR_KERNELS_SOLVERS_PIVOT_H_

#include "base/cell_ops.h"

namespace weir {

// A singular matrix seldom gives an exact zero: it gives the rounding error of the terms that were
// subtracted, whose magnitudes sum to `subtracted`. Scaling rows or columns does not change this
// test, so a matrix that is only badly scaled passes.
template <typename T>
WEIR_INLINE bool IsLostPivot(T pivot, T subtracted) {
  constexpr T kEpsilon = sizeof(T) == 4 ? 0x1p-23 : 0x1p-52;
  return !(fabs(pivot) > 4 * kEpsilon * subtracted);
}

}  // namespace weir

#endif  // WEIR_KERNELS_SOLVERS_PIVOT_H_
