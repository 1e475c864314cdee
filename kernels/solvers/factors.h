// Factorisations that take a matrix of any rank, by LAPACK or cuSOLVER.

#ifndef WEIR_KERNELS_SOLVERS_FACTORS_H_
#define WEIR_KERNELS_SOLVERS_FACTORS_H_

#include <memory>

#include "kernels/kernel.h"

namespace weir {

std::unique_ptr<Kernel> MakeQr(const KernelSpec& spec, DeviceKind device);
std::unique_ptr<Kernel> MakeLogDet(const KernelSpec& spec, DeviceKind device);

}  // namespace weir

#endif  // WEIR_KERNELS_SOLVERS_FACTORS_H_
