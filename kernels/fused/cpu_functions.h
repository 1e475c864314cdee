// What a compiler cannot turn into vector code: SLEEF's functions, and the conversions of halves.

#ifndef WEIR_KERNELS_FUSED_CPU_FUNCTIONS_H_
#define WEIR_KERNELS_FUSED_CPU_FUNCTIONS_H_

#include <cstdint>

#include "base/op.h"

namespace weir {

// False if SLEEF has no faster form of the operator, or the CPU lacks AVX2. A finite result is
// within one unit of its last place. Sinh, Cosh and Log1p give an infinity a little too soon.
bool ApplyVectorFunction(CellOp op, const float* cells, int64_t count, float* out);
bool ApplyVectorFunction(CellOp op, const double* cells, int64_t count, double* out);

// False if the CPU lacks AVX2. They give what Half's own conversions do, but quieten a NaN.
bool ConvertByVectors(const Half* cells, int64_t count, float* out);
bool ConvertByVectors(const float* cells, int64_t count, Half* out);

}  // namespace weir

#endif  // WEIR_KERNELS_FUSED_CPU_FUNCTIONS_H_
