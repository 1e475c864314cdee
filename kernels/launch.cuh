// What the hand-written CUDA kernels share.

#ifndef WEIR_KERNELS_LAUNCH_CUH_
#define WEIR_KERNELS_LAUNCH_CUH_

#include <cuda_runtime.h>

#include <cstdint>

namespace weir {

inline constexpr int kThreads = 256;

// Blocks for a grid-stride loop over `count` pieces of work, `per_block` at a time. At least 1.
inline unsigned BlocksFor(int64_t count, int64_t per_block = kThreads) {
  constexpr int64_t kMostBlocks = 1 << 20;
  const int64_t blocks = (count + per_block - 1) / per_block;
  return blocks < 1 ? 1 : blocks > kMostBlocks ? kMostBlocks : blocks;
}

__device__ inline int64_t GridThread() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ inline int64_t GridThreads() { return int64_t{gridDim.x} * blockDim.x; }

}  // namespace weir

#endif  // WEIR_KERNELS_LAUNCH_CUH_
