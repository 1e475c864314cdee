// CUDA for the references: checked calls, and owners.

#ifndef WEIR_BENCH_CUDA_CALLS_H_
#define WEIR_BENCH_CUDA_CALLS_H_

#include <cuda_runtime_api.h>

#include <memory>
#include <stdexcept>
#include <string>

namespace bench {

// For any of CUDA's or its libraries' codes.
void Check(auto code) {
  if (static_cast<int>(code) != 0)
    throw std::runtime_error("a reference's CUDA call gave " + std::to_string(code));
}

using CudaStream = std::shared_ptr<CUstream_st>;

inline CudaStream NewStream() {
  cudaStream_t stream = nullptr;
  Check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return {stream, cudaStreamDestroy};
}

template <typename T>
std::shared_ptr<T> DeviceArray(size_t count) {
  void* data = nullptr;
  Check(cudaMalloc(&data, count * sizeof(T)));
  return {static_cast<T*>(data), cudaFree};
}

template <typename T>
std::shared_ptr<T> PinnedArray(size_t count) {
  void* data = nullptr;
  Check(cudaMallocHost(&data, count * sizeof(T)));
  return {static_cast<T*>(data), cudaFreeHost};
}

}  // namespace bench

#endif  // WEIR_BENCH_CUDA_CALLS_H_
