// Keeps a stream of the test's own busy.

#ifndef WEIR_TESTS_SUPPORT_STREAM_HOLDER_H_
#define WEIR_TESTS_SUPPORT_STREAM_HOLDER_H_

#include <cuda_runtime_api.h>

#include <atomic>

#include "tests/support/matchers.h"
#include "tests/support/signals_cuda.h"

namespace weir {

class StreamHolder {
 public:
  StreamHolder(cudaStream_t stream, size_t cells) : stream_(stream) {
    EXPECT_EQ(cudaMallocHost(reinterpret_cast<void**>(&pinned_), (cells + 1) * sizeof(double)),
              cudaSuccess);
    // Loading a kernel may wait for the card, so it must not happen while one is spinning.
    Occupy();
    Release();
    EXPECT_EQ(cudaStreamSynchronize(stream_), cudaSuccess);
  }
  StreamHolder(const StreamHolder&) = delete;
  ~StreamHolder() { cudaFreeHost(pinned_); }

  // Launches a kernel that spins until Release(), and then sets the first cell to 1.
  void Occupy() const {
    *cells() = words()[1] = 0;
    CudaRaiseAndAwait(stream_, words(), words() + 1, cells());
  }
  void Release() const { std::atomic_ref(words()[1]).store(1); }

  double* cells() const { return pinned_ + 1; }  // Pinned.

 private:
  int* words() const { return reinterpret_cast<int*>(pinned_); }

  cudaStream_t stream_;
  double* pinned_ = nullptr;
};

}  // namespace weir

#endif  // WEIR_TESTS_SUPPORT_STREAM_HOLDER_H_
