// Many dot products of one length in one launch, each added up as a generated kernel would.

#ifndef WEIR_KERNELS_FUSED_DOTS_CUDA_H_
#define WEIR_KERNELS_FUSED_DOTS_CUDA_H_

#include <cuda_runtime_api.h>
#include <cstddef>
#include <cstdint>

namespace weir {

template <typename T>
struct DotProduct {
  const T* a;
  const T* b;
  T* result;
};

// The streams of order.h. A block takes kDotStreams of them, and leaves one part.
struct DotOrder {
  int64_t size, length, across, parts;
};
inline constexpr int kDotStreams = 256;

// `partials` has room for the parts of all of them.
template <typename T>
cudaError_t CudaDots(cudaStream_t stream, const DotProduct<T>* dots, size_t count,
                     const DotOrder& order, T* partials);

}  // namespace weir

#endif  // WEIR_KERNELS_FUSED_DOTS_CUDA_H_
