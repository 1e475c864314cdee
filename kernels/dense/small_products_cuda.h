// Products on a GPU that take less time than a call to cuBLAS does.

#ifndef WEIR_KERNELS_DENSE_SMALL_PRODUCTS_CUDA_H_
#define WEIR_KERNELS_DENSE_SMALL_PRODUCTS_CUDA_H_

#include <cuda_runtime_api.h>

#include <cstddef>

namespace weir {

// c is m x n, and the inner size is k.
struct SmallProduct {
  const void* a;
  const void* b;
  void* c;
  int m, n, k;
  bool flip_a, flip_b;
};

// Of floats or doubles. Each is tiny, and has the bits that it would alone.
template <typename T>
cudaError_t CudaSmallProducts(cudaStream_t stream, const SmallProduct* products, size_t count);

// One product, none of whose sides is 0. The work is rounded up to tiles.
inline constexpr int kTileRows = 4;
inline constexpr int kTileCols = 32;
template <typename T>
cudaError_t CudaSmallProduct(cudaStream_t stream, const SmallProduct& product);

}  // namespace weir

#endif  // WEIR_KERNELS_DENSE_SMALL_PRODUCTS_CUDA_H_
