// For kernels that may start before the one ahead of them has ended. Compiled by nvcc and, as text,
// by NVRTC.

#ifndef WEIR_KERNELS_AWAIT_CUH_
#define WEIR_KERNELS_AWAIT_CUH_

namespace weir {

// Every thread calls this first. Such a kernel has no __restrict__ pointers, since the compiler may
// move loads through those ahead of the call.
__device__ __forceinline__ void AwaitEarlierKernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Only a short kernel calls this, since the next one takes up multiprocessors while it waits.
__device__ __forceinline__ void LetNextKernelStart() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

}  // namespace weir

#endif  // WEIR_KERNELS_AWAIT_CUH_
