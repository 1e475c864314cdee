// Which products are too small for a call to cuBLAS.

#ifndef WEIR_KERNELS_DENSE_SMALL_SHAPES_H_
#define WEIR_KERNELS_DENSE_SMALL_SHAPES_H_

#include <cstdint>
#include "kernels/kernel.h"
#include "weir/types.h"

namespace weir {

// Small enough for one thread block, so that many share a launch. `terms` is the inner size.
inline bool IsTinyProduct(const Shape& result, int64_t terms) {
  return terms <= 256 && result.cells() <= (1 << 16) / (2 * terms + 1);
}

// Whether it has the order of kernels/fused/dots.h. X'P with both stored transposed is a library's.
inline bool IsDotProduct(const KernelSpec& spec) {
  return spec.outputs[0].cells() == 1 && spec.inputs[0].cells() > 0 &&
         (spec.op.ints[0] == 0 || spec.op.ints[1] == 0);
}

}  // namespace weir

#endif  // WEIR_KERNELS_DENSE_SMALL_SHAPES_H_
