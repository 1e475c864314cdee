// Has all the kernels of the .cu file that includes it loaded when a runtime is created, with their
// template instances and those that they take from CUB.

#ifndef WEIR_KERNELS_ANCHOR_CUH_
#define WEIR_KERNELS_ANCHOR_CUH_

#include "kernels/anchors.h"

namespace weir {
namespace {  // Each file needs its own.

__global__ void FileAnchor() {}

[[maybe_unused]] const bool kHasAnchor = AddAnchor(reinterpret_cast<const void*>(FileAnchor));

}  // namespace
}  // namespace weir

#endif  // WEIR_KERNELS_ANCHOR_CUH_
