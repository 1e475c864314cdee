// Dot products outside a fused kernel, with the bits that they would have inside one.

#ifndef WEIR_KERNELS_FUSED_DOTS_H_
#define WEIR_KERNELS_FUSED_DOTS_H_

#include <memory>
#include "kernels/kernel.h"

namespace weir {

// For products with one cell each, all of one length and type.
std::unique_ptr<Kernel> MakeDots(const BatchSpec& batch, DeviceKind device);

}  // namespace weir

#endif  // WEIR_KERNELS_FUSED_DOTS_H_
