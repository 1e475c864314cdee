#include "kernels/await.cuh"
#include "kernels/dense/relay_cuda.h"
#include "kernels/launch.cuh"

namespace weir {
namespace {

__global__ void RelayIn(uint4* to, const uint4* from, int64_t count) {
  LetNextKernelStart();
  if (GridThread() < count) to[GridThread()] = from[GridThread()];
}

// One block, so that it knows when all of its writes are out.
__global__ void RelayOut(uint4* to, const uint4* from, int64_t count, volatile uint32_t* arrived) {
  AwaitEarlierKernels();
  for (int64_t i = threadIdx.x; i < count; i += blockDim.x) to[i] = from[i];
  __syncthreads();
  if (threadIdx.x > 0) return;
  __threadfence_system();
  *arrived = 1;
}

__global__ void RelayClock(int64_t* pinned) {
  int64_t now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  *pinned = now;
}

}  // namespace

cudaError_t CudaRelayIn(cudaStream_t stream, void* to, const void* pinned, size_t bytes) {
  const int64_t count = bytes / sizeof(uint4);
  return Launch(stream, RelayIn, BlocksFor(count), kThreads, static_cast<uint4*>(to),
                static_cast<const uint4*>(pinned), count);
}

cudaError_t CudaRelayOut(cudaStream_t stream, void* pinned, const void* from, size_t bytes,
                         uint32_t* arrived) {
  return Launch<Start::kEarly>(stream, RelayOut, 1, kThreads, static_cast<uint4*>(pinned),
                               static_cast<const uint4*>(from), bytes / sizeof(uint4), arrived);
}

cudaError_t CudaRelayTime(cudaStream_t stream, int64_t* pinned) {
  return Launch(stream, RelayClock, 1, 1, pinned);
}

}  // namespace weir
