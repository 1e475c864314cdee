// QR of a small matrix on a GPU, in one launch and with no workspace.

#ifndef WEIR_KERNELS_SOLVERS_HOUSEHOLDER_CUDA_H_
#define WEIR_KERNELS_SOLVERS_HOUSEHOLDER_CUDA_H_

#include <cuda_runtime_api.h>

#include <cstdint>

namespace weir {

// Whether one block of threads is enough for the sizes below.
inline bool IsSmallQr(int64_t rows, int64_t n, int64_t cols) {
  return rows <= 1 << 13 && rows * cols <= (1 << 21) / (n > 0 ? n : 1);
}

// `cells` is rows x cols, column-major and equilibrated. Leaves R in the upper triangle of the
// first n columns, and multiplies the other columns by Q'.
template <typename T>
cudaError_t CudaSmallQr(cudaStream_t stream, T* cells, int rows, int n, int cols);

}  // namespace weir

#endif  // WEIR_KERNELS_SOLVERS_HOUSEHOLDER_CUDA_H_
