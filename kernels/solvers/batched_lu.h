// Small solves of one shape as one kernel, with a verdict for each.

#ifndef WEIR_KERNELS_SOLVERS_BATCHED_LU_H_
#define WEIR_KERNELS_SOLVERS_BATCHED_LU_H_

#include <memory>

#include "kernels/kernel.h"

namespace weir {

std::unique_ptr<Kernel> MakeBatchedSolves(const BatchSpec& spec, DeviceKind device);

}  // namespace weir

#endif  // WEIR_KERNELS_SOLVERS_BATCHED_LU_H_
