// What solvers find out on a GPU for their verdicts.

#ifndef WEIR_KERNELS_SOLVERS_CHECKS_CUDA_H_
#define WEIR_KERNELS_SOLVERS_CHECKS_CUDA_H_

#include <cuda_runtime_api.h>

#include <cstdint>

namespace weir {

// Sets `flag` to 1 if any cell is NaN or infinite, and otherwise leaves it.
template <typename T>
cudaError_t CudaFlagNonFinite(cudaStream_t stream, const T* cells, int64_t count, int64_t* flag);

// Raises `from_end` to n - k for each lost pivot k of the column-major LU factors.
template <typename T>
cudaError_t CudaFindLostPivot(cudaStream_t stream, const T* lu, int64_t n, int64_t* from_end);

// Replaces any of the 1-based pivots that is out of range, as NaN among the cells can cause.
cudaError_t CudaClampPivots(cudaStream_t stream, int* pivots, int n);

}  // namespace weir

#endif  // WEIR_KERNELS_SOLVERS_CHECKS_CUDA_H_
