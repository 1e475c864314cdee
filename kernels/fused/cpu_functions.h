// Exponentials, logarithms and the like over arrays, from SLEEF.

#ifndef WEIR_KERNELS_FUSED_CPU_FUNCTIONS_H_
#define WEIR_KERNELS_FUSED_CPU_FUNCTIONS_H_

#include <cstdint>

#include "base/op.h"

namespace weir {

// False if SLEEF has no faster form of the operator, or the CPU lacks AVX2. A finite result is
// within one unit of its last place. Sinh, Cosh and Log1p give an infinity a little too soon.
bool ApplyVectorFunction(CellOp op, const float* cells, int64_t count, float* out);
bool ApplyVectorFunction(CellOp op, const double* cells, int64_t count, double* out);

}  // namespace weir

#endif  // WEIR_KERNELS_FUSED_CPU_FUNCTIONS_H_
