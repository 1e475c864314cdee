// CUDA's error codes as statuses, and the calling thread's CUDA state.

#ifndef WEIR_DEVICE_CUDA_CUDA_STATUS_H_
#define WEIR_DEVICE_CUDA_CUDA_STATUS_H_

#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <cusolver_common.h>

#include <string_view>

#include "absl/status/status.h"

namespace weir {

// `call` names what failed. Running out of memory is ResourceExhausted; all else is Internal.
absl::Status ToStatus(cudaError_t error, std::string_view call);
absl::Status ToStatus(cublasStatus_t error, std::string_view call);
absl::Status ToStatus(cusolverStatus_t error, std::string_view call);

// Points a borrowed thread at a card, and lets it allocate while the host program captures a
// graph. Puts both back afterwards.
class ScopedCudaThread {
 public:
  explicit ScopedCudaThread(int ordinal);
  ~ScopedCudaThread();
  ScopedCudaThread(const ScopedCudaThread&) = delete;
  ScopedCudaThread& operator=(const ScopedCudaThread&) = delete;

 private:
  int card_ = 0;
  bool is_pushed_ = false;
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

}  // namespace weir

#endif  // WEIR_DEVICE_CUDA_CUDA_STATUS_H_
