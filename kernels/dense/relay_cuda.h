// The CUDA side of relay.h.

#ifndef WEIR_KERNELS_DENSE_RELAY_CUDA_H_
#define WEIR_KERNELS_DENSE_RELAY_CUDA_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

namespace weir {

cudaError_t CudaRelayIn(cudaStream_t stream, void* to, const void* pinned, size_t bytes);

cudaError_t CudaRelayOut(cudaStream_t stream, void* pinned, const void* from, size_t bytes,
                         uint32_t* arrived);

cudaError_t CudaRelayTime(cudaStream_t stream, int64_t* pinned);

}  // namespace weir

#endif  // WEIR_KERNELS_DENSE_RELAY_CUDA_H_
