// The kernel for each operator that is not generated.

#ifndef WEIR_KERNELS_LIBRARY_H_
#define WEIR_KERNELS_LIBRARY_H_

#include <memory>

#include "kernels/kernel.h"

namespace weir {

// Null for an operator that is generated, or that has no kernel because it is a leaf.
std::unique_ptr<Kernel> MakeLibraryKernel(const KernelSpec& spec, DeviceKind device);

std::unique_ptr<Kernel> MakeBatchKernel(BatchSpec spec, DeviceKind device);

}  // namespace weir

#endif  // WEIR_KERNELS_LIBRARY_H_
