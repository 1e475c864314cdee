// CUB's scan and sort on 64-bit integers. With a null `scratch`, each only sets `scratch_bytes`.

#ifndef WEIR_KERNELS_SPARSE_PRIMITIVES_CUDA_H_
#define WEIR_KERNELS_SPARSE_PRIMITIVES_CUDA_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

namespace weir {

// In place: each becomes the sum of those before it.
cudaError_t CudaSumsBefore(cudaStream_t stream, void* scratch, size_t& scratch_bytes,
                           int64_t* counts, int64_t size);

// Stable, by the lowest `bits` of the keys. Each pointer is to two arrays, of which the first has
// the input; both are left pointing at the one that has the output.
cudaError_t CudaSortPairs(cudaStream_t stream, void* scratch, size_t& scratch_bytes, int64_t*& keys,
                          int64_t*& values, int64_t size, int bits);

}  // namespace weir

#endif  // WEIR_KERNELS_SPARSE_PRIMITIVES_CUDA_H_
