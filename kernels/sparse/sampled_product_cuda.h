// The launch behind MakeSampledOrderProduct().

#ifndef WEIR_KERNELS_SPARSE_SAMPLED_PRODUCT_CUDA_H_
#define WEIR_KERNELS_SPARSE_SAMPLED_PRODUCT_CUDA_H_

#include <cuda_runtime_api.h>

#include <cstdint>

namespace weir {

// Cell k of a line is at line * by_line + k * by_cell.
template <typename T>
struct Factor {
  const T* cells;
  int64_t lines, by_line, by_cell;
};

// Each line of `left` times each of `right`.
template <typename T>
struct LineProducts {
  Factor<T> left, right;
  int64_t inner;
  T* out;
};

template <typename T>
cudaError_t CudaSampledOrderProduct(cudaStream_t stream, const LineProducts<T>& product);

}  // namespace weir

#endif  // WEIR_KERNELS_SPARSE_SAMPLED_PRODUCT_CUDA_H_
