// Dot products outside a fused kernel, with the bits that they would have inside one.

#ifndef WEIR_KERNELS_FUSED_DOTS_H_
#define WEIR_KERNELS_FUSED_DOTS_H_

#include <memory>
#include "kernels/kernel.h"

namespace weir {

// For `count` products with one cell each, all of the length and type of `spec`.
std::unique_ptr<Kernel> MakeDots(const KernelSpec& spec, size_t count, DeviceKind device);

}  // namespace weir

#endif  // WEIR_KERNELS_FUSED_DOTS_H_
