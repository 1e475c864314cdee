#include "runtime/jobs/caller_streams.h"

#include "absl/cleanup/cleanup.h"
#include "base/status.h"
#include "device/cuda/cuda_status.h"

namespace weir {

absl::StatusOr<CallerPoint> RecordOn(const DeviceInfo& device, CUstream_st* stream) {
  if (device.kind != DeviceKind::kCuda) return nullptr;
  const ScopedCudaThread scope(device.ordinal);
  cudaEvent_t created = nullptr;
  WEIR_RETURN_IF_ERROR(
      ToStatus(cudaEventCreateWithFlags(&created, cudaEventDisableTiming), "cudaEventCreate"));
  CallerPoint point(created, [ordinal = device.ordinal](cudaEvent_t recorded) {
    const ScopedCudaThread destroying(ordinal);
    cudaEventDestroy(recorded);
  });
  WEIR_RETURN_IF_ERROR(ToStatus(cudaEventRecord(created, stream), "recording on your stream"));
  return point;
}

// Only a stream can take an event as it is now, so that its owner may record it again or destroy
// it.
absl::StatusOr<CallerPoint> RecordAfter(const DeviceInfo& device, const SubmitOptions& options) {
  if (device.kind != DeviceKind::kCuda) return nullptr;
  CallerPoint in_stream;
  if (options.after_stream.has_value()) {
    WEIR_ASSIGN_OR_RETURN(in_stream, RecordOn(device, *options.after_stream));
  }
  if (options.after_event == nullptr) return in_stream;
  const ScopedCudaThread scope(device.ordinal);
  cudaStream_t both = nullptr;
  WEIR_RETURN_IF_ERROR(
      ToStatus(cudaStreamCreateWithFlags(&both, cudaStreamNonBlocking), "cudaStreamCreate"));
  const absl::Cleanup destroy = [both] { cudaStreamDestroy(both); };
  WEIR_RETURN_IF_ERROR(
      ToStatus(cudaStreamWaitEvent(both, options.after_event), "waiting for your event"));
  WEIR_RETURN_IF_ERROR(Await(both, in_stream));
  return RecordOn(device, both);
}

absl::StatusOr<bool> HasPassed(const CallerPoint& point) {
  const cudaError_t state = cudaEventQuery(point.get());
  if (state == cudaSuccess || state == cudaErrorNotReady) return state == cudaSuccess;
  return ToStatus(state, "waiting for your stream");
}

absl::Status Await(CUstream_st* stream, const CallerPoint& point) {
  if (point == nullptr) return absl::OkStatus();
  return ToStatus(cudaStreamWaitEvent(stream, point.get()), "cudaStreamWaitEvent");
}

}  // namespace weir
