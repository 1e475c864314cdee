// Small solves on a GPU, in one launch with a thread block for each. A system's bits and verdict
// depend on nothing but its own cells.

#ifndef WEIR_KERNELS_SOLVERS_BLOCK_LU_CUDA_H_
#define WEIR_KERNELS_SOLVERS_BLOCK_LU_CUDA_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

namespace weir {

inline constexpr int kBlockLuThreads = 384;  // At most. Each row needs one.

// Row-major.
template <typename T>
struct BlockSolve {
  const T* a;
  const T* b;
  T* x;
};

// The workspace for one system.
template <typename T>
size_t BlockLuBytes(int n, int sides);

// A system's verdict. The first two words are LuSystem's, and the others are 0.
using BlockVerdict = int64_t[4];

inline constexpr size_t kMostBlockSolves = 128;

template <typename T>
cudaError_t CudaBlockLu(cudaStream_t stream, const BlockSolve<T>* solves, size_t count, int n,
                        int sides, void* workspace, BlockVerdict* verdicts);

}  // namespace weir

#endif  // WEIR_KERNELS_SOLVERS_BLOCK_LU_CUDA_H_
