#include "tests/support/signals_cuda.h"

namespace weir {
namespace {

__global__ void RaiseAndAwait(volatile int* raised, const volatile int* awaited, double* met) {
  *raised = 1;
  __threadfence_system();
  for (int naps = 0; naps < 200000 && *awaited == 0; ++naps) __nanosleep(100000);
  *met = *awaited;
}

}  // namespace

void CudaRaiseAndAwait(cudaStream_t stream, int* raised, const int* awaited, double* met) {
  RaiseAndAwait<<<1, 1, 0, stream>>>(raised, awaited, met);
}

}  // namespace weir
