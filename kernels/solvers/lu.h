// Solve, by LU with row pivoting.

#ifndef WEIR_KERNELS_SOLVERS_LU_H_
#define WEIR_KERNELS_SOLVERS_LU_H_

#include <memory>

#include "kernels/kernel.h"

namespace weir {

std::unique_ptr<Kernel> MakeSolve(const KernelSpec& spec, DeviceKind device);

// Each member gets the bits and the verdict that it would get alone.
std::unique_ptr<Kernel> MakeBatchedSolves(const BatchSpec& spec, DeviceKind device);

// The same in two steps. The first takes a, fails if that is singular, and gives its factors, in a
// matrix of its shape, and a record of its pivots and scales. The second takes those two and b.
Shape LuRecordShape(const Shape& a);
std::unique_ptr<Kernel> MakeLuFactors(const KernelSpec& spec);
std::unique_ptr<Kernel> MakeLuSubstitution(const KernelSpec& spec);

}  // namespace weir

#endif  // WEIR_KERNELS_SOLVERS_LU_H_
