// What solvers find out on a GPU for their verdicts.

#ifndef WEIR_KERNELS_SOLVERS_CHECKS_CUDA_H_
#define WEIR_KERNELS_SOLVERS_CHECKS_CUDA_H_

#include <cuda_runtime_api.h>

#include <cstdint>

namespace weir {

// Equal arrays that lie end to end. Each one's word of its verdict is `verdict_words` after the
// last.
struct Batch {
  unsigned count = 1;
  int verdict_words = 0;
};

// Sets `flag` to 1 if any cell is NaN or infinite, and otherwise leaves it.
template <typename T>
cudaError_t CudaFlagNonFinite(cudaStream_t stream, const T* cells, int64_t count, int64_t* flag,
                              Batch batch = {});

// Raises `from_end` to n - k for each lost pivot k of the column-major LU factors.
template <typename T>
cudaError_t CudaFindLostPivot(cudaStream_t stream, const T* lu, int64_t n, int64_t* from_end,
                              Batch batch = {});

// Replaces any of the 1-based pivots that is out of range, as NaN among the cells can cause.
cudaError_t CudaClampPivots(cudaStream_t stream, int* pivots, int n, Batch batch = {});

// Writes the address of each array of `cells`, as cuBLAS's batched calls take them.
template <typename T>
cudaError_t CudaListArrays(cudaStream_t stream, T** list, T* first, int64_t cells, Batch batch);

}  // namespace weir

#endif  // WEIR_KERNELS_SOLVERS_CHECKS_CUDA_H_
