// The kernels of the hand-written references, and of the dispatch benchmarks' tasks.

#ifndef WEIR_BENCH_BY_HAND_H_
#define WEIR_BENCH_BY_HAND_H_

#include <cuda_runtime_api.h>

namespace bench {

inline constexpr int kTinyCells = 32;

// out = (a + b + c) / 3 + 1, on kTinyCells doubles.
void LaunchTiny(cudaStream_t stream, const double* a, const double* b, const double* c,
                double* out);

// max(x + 0.1, 0) in place, on rows of 256.
void LaunchBiasRelu(cudaStream_t stream, float* x, int rows);

// In place, on rows of 64.
void LaunchSoftmax(cudaStream_t stream, float* x, int rows);

}  // namespace bench

#endif  // WEIR_BENCH_BY_HAND_H_
