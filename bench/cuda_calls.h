// CUDA for the references: checked calls, and owners.

#ifndef WEIR_BENCH_CUDA_CALLS_H_
#define WEIR_BENCH_CUDA_CALLS_H_

#include <cuda_runtime_api.h>

#include <memory>
#include <span>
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

// The copy has arrived on return, so any stream may read it.
template <typename T>
std::shared_ptr<T> OnDevice(std::span<const T> cells) {
  std::shared_ptr<T> copy = DeviceArray<T>(cells.size());
  Check(cudaMemcpy(copy.get(), cells.data(), cells.size_bytes(), cudaMemcpyHostToDevice));
  Check(cudaStreamSynchronize(nullptr));
  return copy;
}

template <typename T>
std::shared_ptr<T> PinnedArray(size_t count) {
  void* data = nullptr;
  Check(cudaMallocHost(&data, count * sizeof(T)));
  return {static_cast<T*>(data), cudaFreeHost};
}

}  // namespace bench

#endif  // WEIR_BENCH_CUDA_CALLS_H_
