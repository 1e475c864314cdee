// LeastSquares, by Householder QR.

#ifndef WEIR_KERNELS_SOLVERS_LEAST_SQUARES_H_
#define WEIR_KERNELS_SOLVERS_LEAST_SQUARES_H_

#include <memory>

#include "kernels/kernel.h"

namespace weir {

std::unique_ptr<Kernel> MakeLeastSquares(const KernelSpec& spec, DeviceKind device);

}  // namespace weir

#endif  // WEIR_KERNELS_SOLVERS_LEAST_SQUARES_H_
