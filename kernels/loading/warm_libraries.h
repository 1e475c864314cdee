// A first call of each routine that Weir takes from cuBLAS and cuSOLVER.

#ifndef WEIR_KERNELS_LOADING_WARM_LIBRARIES_H_
#define WEIR_KERNELS_LOADING_WARM_LIBRARIES_H_

#include "absl/status/status.h"
#include "device/device.h"

namespace weir {

// Runs a small product and each solver, in float and in double, waits for them, and gives their
// memory back. A library picks its kernels by shape, so other shapes may still load some. An error
// does not stop the later calls. The calling thread must be on the device's card.
absl::Status WarmLibraries(Device& device);

}  // namespace weir

#endif  // WEIR_KERNELS_LOADING_WARM_LIBRARIES_H_
