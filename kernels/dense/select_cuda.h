// Finding the cells of each line that a sort would put first, on a GPU, without sorting.

#ifndef WEIR_KERNELS_DENSE_SELECT_CUDA_H_
#define WEIR_KERNELS_DENSE_SELECT_CUDA_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "kernels/dense/sort_job.h"

namespace weir {

size_t CudaSelectBytes(const Lines& lines, int64_t kept, size_t cell_bytes);

// Writes `job.chosen` and, if the job has `values`, sorts those. `kept` is from 1 to the lines'
// length, which is below 2^31, as is `kept` times their count. `workspace` is aligned to 256 bytes,
// and is enough for either.
template <typename Bits>
cudaError_t CudaSelect(cudaStream_t stream, const SortJob<Bits>& job, UsedLength usage,
                       void* workspace, size_t workspace_bytes);

}  // namespace weir

#endif  // WEIR_KERNELS_DENSE_SELECT_CUDA_H_
