// Kernels that talk to the host, and to each other, through mapped memory.

#ifndef WEIR_TESTS_SUPPORT_SIGNALS_CUDA_H_
#define WEIR_TESTS_SUPPORT_SIGNALS_CUDA_H_

#include <cuda_runtime_api.h>

namespace weir {

// Raises `raised`, waits up to 20 s for `awaited`, and writes to `met` whether it came.
void CudaRaiseAndAwait(cudaStream_t stream, int* raised, const int* awaited, double* met);

}  // namespace weir

#endif  // WEIR_TESTS_SUPPORT_SIGNALS_CUDA_H_
