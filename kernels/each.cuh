// A loop that is unrolled, so that arrays stay in registers. Compiled by nvcc and, as text, by
// NVRTC.

#ifndef WEIR_KERNELS_EACH_CUH_
#define WEIR_KERNELS_EACH_CUH_

#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); ++i)

#endif  // WEIR_KERNELS_EACH_CUH_
