#include "device/cuda/cuda_status.h"

#include "absl/strings/str_cat.h"
#include "device/cuda/cuda_driver.h"

namespace weir {
namespace {

absl::Status Failure(bool out_of_memory, std::string_view call, std::string_view cause) {
  cudaGetLastError();  // Or the thread's next kernel launch would be blamed.
  return {out_of_memory ? absl::StatusCode::kResourceExhausted : absl::StatusCode::kInternal,
          absl::StrCat(call, ": ", cause)};
}

}  // namespace

absl::Status ToStatus(cudaError_t error, std::string_view call) {
  if (error == cudaSuccess) return absl::OkStatus();
  return Failure(error == cudaErrorMemoryAllocation, call,
                 absl::StrCat(cudaGetErrorString(error), " (", cudaGetErrorName(error), ")",
                              error == cudaErrorInitializationError
                                  ? "; was this process forked after its parent had used CUDA?"
                                  : ""));
}

absl::Status ToStatus(cublasStatus_t error, std::string_view call) {
  if (error == CUBLAS_STATUS_SUCCESS) return absl::OkStatus();
  return Failure(error == CUBLAS_STATUS_ALLOC_FAILED, call, cublasGetStatusString(error));
}

absl::Status ToStatus(cusolverStatus_t error, std::string_view call) {
  if (error == CUSOLVER_STATUS_SUCCESS) return absl::OkStatus();
  return Failure(error == CUSOLVER_STATUS_ALLOC_FAILED, call,
                 absl::StrCat("cuSOLVER status ", static_cast<int>(error)));
}

// Going back with cudaSetDevice would create a context on card 0 for a thread that had none, and
// would replace a context of the caller's own.
ScopedCudaThread::ScopedCudaThread(int ordinal) {
  CUcontext context = nullptr;
  is_pushed_ = WEIR_DRIVER_FUNCTION(cuDeviceGet)(&card_, ordinal) == CUDA_SUCCESS &&
               WEIR_DRIVER_FUNCTION(cuDevicePrimaryCtxRetain)(&context, card_) == CUDA_SUCCESS &&
               WEIR_DRIVER_FUNCTION(cuCtxPushCurrent)(context) == CUDA_SUCCESS;
  cudaThreadExchangeStreamCaptureMode(&mode_);
}

ScopedCudaThread::~ScopedCudaThread() {
  cudaThreadExchangeStreamCaptureMode(&mode_);
  if (!is_pushed_) return;
  CUcontext context = nullptr;
  WEIR_DRIVER_FUNCTION(cuCtxPopCurrent)(&context);
  WEIR_DRIVER_FUNCTION(cuDevicePrimaryCtxRelease)(card_);
}

}  // namespace weir
