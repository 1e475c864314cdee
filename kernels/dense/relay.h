// Small copies between the device and pinned host memory, made by kernels. In a CUDA graph these
// cost less than copy nodes.

#ifndef WEIR_KERNELS_DENSE_RELAY_H_
#define WEIR_KERNELS_DENSE_RELAY_H_

#include <cstddef>
#include <cstdint>

#include "absl/status/status.h"
#include "device/device.h"

namespace weir {

// Both sides and `bytes` are multiples of 16.
absl::Status RelayToDevice(const StreamContext& context, void* to, const void* pinned,
                           size_t bytes);

// Raises `arrived`, as Stream::AwaitFlag says, once the host can read the bytes.
absl::Status RelayToHost(const StreamContext& context, void* pinned, const void* from, size_t bytes,
                         uint32_t& arrived);

// Writes the device's clock, in nanoseconds, once the work before it has ended.
absl::Status RelayTime(const StreamContext& context, int64_t& pinned);

}  // namespace weir

#endif  // WEIR_KERNELS_DENSE_RELAY_H_
