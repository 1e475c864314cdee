// Products of a tall matrix of floats and a narrow one on a GPU. cuBLAS pads the narrow side to 32
// and takes twice as long as reading the tall one does.

#ifndef WEIR_KERNELS_DENSE_TALL_PRODUCTS_CUDA_H_
#define WEIR_KERNELS_DENSE_TALL_PRODUCTS_CUDA_H_

#include <cuda_runtime_api.h>

#include <cstdint>

namespace weir {

inline constexpr int kWidestTallProduct = 16;
inline constexpr int kWidestTallCrossProduct = 32;
inline constexpr int kTallBlocksAtOnce = 3;  // On a multiprocessor.
inline constexpr int kCrossTileCols = 128;

// `tall` is rows x cols. It starts at a multiple of 16 bytes, as does `result`, and `cols` is a
// multiple of 4.
struct TallProduct {
  const float* tall;
  const float* narrow;
  float* result;
  int64_t rows;
  int cols;
  int width;  // Of the narrow side.
  bool is_flipped;
};

// The tall matrix times the narrow one, which is cols x width or, if flipped, its transpose.
cudaError_t CudaTallProduct(cudaStream_t stream, const TallProduct& product);

// The narrow matrix is rows x width. This gives narrow' tall or, if flipped, tall' narrow. It is
// added up in a fixed order from `parts` partial results, which `partials` has room for.
cudaError_t CudaTallCrossProduct(cudaStream_t stream, const TallProduct& product, int parts,
                                 float* partials);

}  // namespace weir

#endif  // WEIR_KERNELS_DENSE_TALL_PRODUCTS_CUDA_H_
