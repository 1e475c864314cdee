// Which products are too small for a call to cuBLAS.

#ifndef WEIR_KERNELS_DENSE_SMALL_SHAPES_H_
#define WEIR_KERNELS_DENSE_SMALL_SHAPES_H_

#include <cstdint>
#include "kernels/dense/attrs.h"
#include "weir/types.h"

namespace weir {

// Small enough for one thread block, so that many share a launch. `terms` is the inner size.
inline bool IsTinyProduct(const Shape& result, int64_t terms) {
  return terms <= 256 && result.cells() <= (1 << 16) / (2 * terms + 1);
}

// Whether it has the order of kernels/fused/dots.h. X'P with both stored transposed is a library's.
inline bool IsDotProduct(MatMulAttrs attrs, const Shape& result, int64_t terms) {
  return result.cells() == 1 && terms > 0 && !(attrs.is_flipped[0] && attrs.is_flipped[1]);
}

}  // namespace weir

#endif  // WEIR_KERNELS_DENSE_SMALL_SHAPES_H_
