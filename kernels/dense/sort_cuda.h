// Sorting on a GPU, without waiting for it. There must be from 1 to 2^31 - 1 entrants.

#ifndef WEIR_KERNELS_DENSE_SORT_CUDA_H_
#define WEIR_KERNELS_DENSE_SORT_CUDA_H_

#include <cuda_runtime_api.h>

#include <cstddef>

#include "kernels/dense/sort_job.h"

namespace weir {

// Lines of up to this many entrants need no library.
inline constexpr int kLongestMergedLine = 16384;

cudaError_t CudaSortBytes(const Lines& entrants, size_t& workspace_bytes);

// `workspace` is aligned to 256 bytes.
template <typename Bits>
cudaError_t CudaSort(cudaStream_t stream, const SortJob<Bits>& job, void* workspace,
                     size_t workspace_bytes);

}  // namespace weir

#endif  // WEIR_KERNELS_DENSE_SORT_CUDA_H_
