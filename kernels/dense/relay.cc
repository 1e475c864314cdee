#include "kernels/dense/relay.h"

#include <atomic>
#include <chrono>
#include <cstring>

#include "device/cuda/cuda_status.h"
#include "kernels/dense/relay_cuda.h"

namespace weir {

absl::Status RelayToDevice(const StreamContext& context, void* to, const void* pinned,
                           size_t bytes) {
  if (bytes == 0) return absl::OkStatus();
  if (context.kind == DeviceKind::kCuda)
    return ToStatus(CudaRelayIn(context.stream, to, pinned, bytes), "uploading");
  std::memcpy(to, pinned, bytes);
  return absl::OkStatus();
}

absl::Status RelayToHost(const StreamContext& context, void* pinned, const void* from, size_t bytes,
                         uint32_t& arrived) {
  if (context.kind == DeviceKind::kCuda)
    return ToStatus(CudaRelayOut(context.stream, pinned, from, bytes, &arrived), "downloading");
  std::memcpy(pinned, from, bytes);
  std::atomic_ref(arrived).store(1, std::memory_order_release);
  return absl::OkStatus();
}

absl::Status RelayTime(const StreamContext& context, int64_t& pinned) {
  if (context.kind == DeviceKind::kCuda)
    return ToStatus(CudaRelayTime(context.stream, &pinned), "timing");
  pinned = std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
  return absl::OkStatus();
}

}  // namespace weir
