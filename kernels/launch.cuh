// What the hand-written CUDA kernels share.

#ifndef WEIR_KERNELS_LAUNCH_CUH_
#define WEIR_KERNELS_LAUNCH_CUH_

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>

#include "device/cuda/launching.h"
#include "kernels/anchor.cuh"

namespace weir {

inline constexpr int kThreads = 256;

// Blocks for a grid-stride loop over `count` pieces of work, `per_block` at a time. At least 1.
inline unsigned BlocksFor(int64_t count, int64_t per_block = kThreads) {
  constexpr int64_t kMostBlocks = 1 << 20;
  const int64_t blocks = (count + per_block - 1) / per_block;
  return blocks < 1 ? 1 : blocks > kMostBlocks ? kMostBlocks : blocks;
}

// As many items as fit in a kernel's parameters.
template <typename Item>
struct Table {
  static constexpr size_t kSize = 4000 / sizeof(Item);
  Item items[kSize];
};

// Calls `launch(table, size)` until all the items have been in a table.
template <typename Item, typename Launch>
cudaError_t ForEachTable(const Item* items, size_t count, Launch launch) {
  for (size_t done = 0; done < count; done += Table<Item>::kSize) {
    const size_t size = std::min(count - done, Table<Item>::kSize);
    Table<Item> table;
    std::copy_n(items + done, size, table.items);
    if (const cudaError_t error = launch(table, static_cast<unsigned>(size)); error != cudaSuccess)
      return error;
  }
  return cudaSuccess;
}

__device__ inline int64_t GridThread() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ inline int64_t GridThreads() { return int64_t{gridDim.x} * blockDim.x; }

}  // namespace weir

#endif  // WEIR_KERNELS_LAUNCH_CUH_
