// Small copies between the device and pinned host memory, made by kernels. In a CUDA graph these
// cost less than copy nodes.

#ifndef WEIR_KERNELS_DENSE_RELAY_H_
#define WEIR_KERNELS_DENSE_RELAY_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

namespace weir {

// Loading a kernel at its first launch may wait for everything that is running on the card.
cudaError_t CudaLoadRelays();

// Both sides and `bytes` are multiples of 16.
cudaError_t CudaRelayIn(cudaStream_t stream, void* to, const void* pinned, size_t bytes);

// Sets `arrived`, which is pinned too, to 1 once the host can read the bytes.
cudaError_t CudaRelayOut(cudaStream_t stream, void* pinned, const void* from, size_t bytes,
                         uint32_t* arrived);

}  // namespace weir

#endif  // WEIR_KERNELS_DENSE_RELAY_H_
