// Several binds or products as one kernel.

#ifndef WEIR_KERNELS_DENSE_BATCHES_H_
#define WEIR_KERNELS_DENSE_BATCHES_H_

#include <memory>

#include "kernels/kernel.h"

namespace weir {

std::unique_ptr<Kernel> MakeBatchedBinds(const BatchSpec& spec, DeviceKind device);
std::unique_ptr<Kernel> MakeSmallProducts(const BatchSpec& spec, DeviceKind device);
std::unique_ptr<Kernel> MakeStackedProducts(const BatchSpec& spec, DeviceKind device);

}  // namespace weir

#endif  // WEIR_KERNELS_DENSE_BATCHES_H_
