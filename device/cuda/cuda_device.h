// A CUDA card as a device.

#ifndef WEIR_DEVICE_CUDA_CUDA_DEVICE_H_
#define WEIR_DEVICE_CUDA_CUDA_DEVICE_H_

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "device/device.h"

namespace weir {

// At least 1. NotFound, with the reason, if the machine has no driver or no visible card. Any other
// error means that there is a GPU which cannot be used.
absl::StatusOr<int> CountCudaDevices();

// A fractional virtual GPU has no memory pools. Tests can do without them on any card.
enum class CudaPools : uint8_t { kIfSupported, kNever };

// Fails with FailedPrecondition below compute capability 7.5, or if a library cannot be loaded.
absl::StatusOr<std::unique_ptr<Device>> CreateCudaDevice(int ordinal,
                                                         CudaPools pools = CudaPools::kIfSupported);

}  // namespace weir

#endif  // WEIR_DEVICE_CUDA_CUDA_DEVICE_H_
