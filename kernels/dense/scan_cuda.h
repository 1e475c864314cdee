// Scans on a GPU, in an order that depends only on the sizes. There must be at least one cell.

#ifndef WEIR_KERNELS_DENSE_SCAN_CUDA_H_
#define WEIR_KERNELS_DENSE_SCAN_CUDA_H_

#include <cuda_runtime_api.h>

#include <cstdint>

#include "kernels/dense/lines.h"

namespace weir {

// How many states CudaScan needs as scratch.
int64_t CudaScanStates(const Lines& lines);

// `to` may be `from`.
template <typename Scanner, typename Cell>
cudaError_t CudaScan(cudaStream_t stream, Cell* to, const Cell* from, const Lines& lines,
                     typename Scanner::State* scratch);

}  // namespace weir

#endif  // WEIR_KERNELS_DENSE_SCAN_CUDA_H_
