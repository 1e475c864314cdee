// Loop bodies that are written once and run on both devices, through ForEach().
//
// A body is a struct of pointers and sizes with `WEIR_INLINE void operator()(row, col) const`. Its
// calls run in any order and at the same time. One .cu file names it in WEIR_CUDA_LOOP. If it also
// has `void Run(row, begin, end) const`, the CPU calls that for a run of columns instead.

#ifndef WEIR_KERNELS_LOOP_BODY_H_
#define WEIR_KERNELS_LOOP_BODY_H_

#include <cuda_runtime_api.h>

#include <cstdint>
#include <cstring>

#include "base/cell_ops.h"

namespace weir {

// Atomically makes `*word` at least `value`. The order of the calls never shows.
WEIR_INLINE void RaiseTo(int64_t* word, int64_t value) {
#ifdef __CUDA_ARCH__
  atomicMax(reinterpret_cast<long long*>(word), static_cast<long long>(value));
#else
  int64_t seen = __atomic_load_n(word, __ATOMIC_RELAXED);
  while (seen < value && !__atomic_compare_exchange_n(word, &seen, value, /*weak=*/true,
                                                      __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
  }
#endif
}

// std::bit_cast, which device code may not call.
template <typename To, typename From>
WEIR_INLINE To BitCast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

template <typename Body>
cudaError_t CudaForEach(cudaStream_t stream, int64_t rows, int64_t cols, const Body& body);

}  // namespace weir

#endif  // WEIR_KERNELS_LOOP_BODY_H_
