#include "device/cuda/cuda_status.h"

#include "absl/strings/str_cat.h"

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
                 absl::StrCat(cudaGetErrorString(error), " (", cudaGetErrorName(error), ")"));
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

ScopedCudaThread::ScopedCudaThread(int ordinal) {
  cudaThreadExchangeStreamCaptureMode(&mode_);
  cudaGetDevice(&previous_);
  cudaSetDevice(ordinal);
}

ScopedCudaThread::~ScopedCudaThread() {
  cudaSetDevice(previous_);
  cudaThreadExchangeStreamCaptureMode(&mode_);
}

}  // namespace weir
