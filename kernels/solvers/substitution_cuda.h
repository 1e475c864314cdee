// Substitution with a large LU factor on a GPU. For a few right-hand sides, cuBLAS takes several
// times as long as it does for one.

#ifndef WEIR_KERNELS_SOLVERS_SUBSTITUTION_CUDA_H_
#define WEIR_KERNELS_SOLVERS_SUBSTITUTION_CUDA_H_

#include <cuda_runtime_api.h>

namespace weir {

inline constexpr int kMostSubstitutionCols = 48;
inline constexpr int kSubstitutionCounters = kMostSubstitutionCols + 1;

// Solves for the n x cols `sides` in place, with the upper triangle of `lu` or with its lower one
// and a diagonal of ones. Both are column-major. `counters` is scratch.
template <typename T>
cudaError_t CudaSubstitute(cudaStream_t stream, const T* lu, int n, bool is_upper, T* sides,
                           int cols, int* counters);

}  // namespace weir

#endif  // WEIR_KERNELS_SOLVERS_SUBSTITUTION_CUDA_H_
