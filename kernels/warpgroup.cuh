// What every use of a warpgroup's products (compute capability 9.0) needs. For NVRTC, as text.

#ifndef WEIR_KERNELS_WARPGROUP_CUH_
#define WEIR_KERNELS_WARPGROUP_CUH_

namespace weir {

// Keeps the compiler from moving any use of these registers past this point.
template <int kCount>
__device__ __forceinline__ void Pin(float (&sums)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) asm volatile("" : "+f"(sums[i])::"memory");
}

__device__ __forceinline__ void BeginProducts() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ __forceinline__ void EndProducts() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Until at most kLeft of the runs that have been ended are unfinished.
template <int kLeft>
__device__ __forceinline__ void AwaitProducts() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kLeft) : "memory");
}

// After stores to shared memory that products will read.
__device__ __forceinline__ void ShowToProducts() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

}  // namespace weir

#endif  // WEIR_KERNELS_WARPGROUP_CUH_
