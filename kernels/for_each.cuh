// The kernel that runs a loop body on a GPU.

#ifndef WEIR_KERNELS_FOR_EACH_CUH_
#define WEIR_KERNELS_FOR_EACH_CUH_

#include "kernels/launch.cuh"
#include "kernels/loop_body.h"

namespace weir {

template <typename Body>
__global__ void RunLoopBody(int64_t count, int64_t cols, Body body) {
  for (int64_t i = GridThread(); i < count; i += GridThreads()) {
    const int64_t row = i / cols;
    body(row, i - row * cols);
  }
}

template <typename Body>
cudaError_t CudaForEach(cudaStream_t stream, int64_t rows, int64_t cols, const Body& body) {
  return Launch(stream, RunLoopBody<Body>, BlocksFor(rows * cols), kThreads, rows * cols, cols,
                body);
}

// Compiles a body for the GPU. Use it in namespace weir.
#define WEIR_CUDA_LOOP(Body) \
  template cudaError_t CudaForEach(cudaStream_t, int64_t, int64_t, const Body&)

}  // namespace weir

#endif  // WEIR_KERNELS_FOR_EACH_CUH_
