// Solve, by LU with row pivoting.

#ifndef WEIR_KERNELS_SOLVERS_LU_H_
#define WEIR_KERNELS_SOLVERS_LU_H_

#include <memory>

#include "kernels/kernel.h"

namespace weir {

std::unique_ptr<Kernel> MakeSolve(const KernelSpec& spec, DeviceKind device);

// Each member gets the bits and the verdict that it would get alone.
std::unique_ptr<Kernel> MakeBatchedSolves(const BatchSpec& spec, DeviceKind device);

}  // namespace weir

#endif  // WEIR_KERNELS_SOLVERS_LU_H_
