// SymmetricEigen and Svd. On a GPU both block, because cuSOLVER iterates with the help of the host.

#ifndef WEIR_KERNELS_SOLVERS_SPECTRAL_H_
#define WEIR_KERNELS_SOLVERS_SPECTRAL_H_

#include <memory>

#include "kernels/kernel.h"

namespace weir {

std::unique_ptr<Kernel> MakeSymmetricEigen(const KernelSpec& spec, DeviceKind device);
std::unique_ptr<Kernel> MakeSvd(const KernelSpec& spec, DeviceKind device);

}  // namespace weir

#endif  // WEIR_KERNELS_SOLVERS_SPECTRAL_H_
