// Counting a row's implicit zeros into a reduction. Compiled for the CPU and, as text, by NVRTC.

#ifndef WEIR_KERNELS_SPARSE_ZEROS_H_
#define WEIR_KERNELS_SPARSE_ZEROS_H_

#include "base/csr.h"
#include "base/reducers.h"

namespace weir {

// The sealed state of `count` zeros, the first of which is in column `first`.
template <typename R>
WEIR_INLINE typename R::State StateOfZeros(int64_t count, int64_t first) {
  typename R::State state = R::Start();
  R::Add(state, 0, first);
  if constexpr (requires { state.count; }) state.count = static_cast<double>(count);
  return R::Seal(state);
}

// The sealed state of a whole row, from that of its entries.
template <typename R>
WEIR_INLINE typename R::State WithZeros(typename R::State state, const Csr& csr, int64_t row,
                                        int64_t cols) {
  const int64_t begin = csr.Offset(row);
  const int64_t stored = csr.Offset(row + 1) - begin;
  if (stored == cols) return state;
  int64_t gap = 0;
  if constexpr (requires { state.index; })
    gap = FirstWhere(0, stored, [&](int64_t i) { return csr.Column(begin + i) > i; });
  return R::Merge(state, StateOfZeros<R>(cols - stored, gap));
}

}  // namespace weir

#endif  // WEIR_KERNELS_SPARSE_ZEROS_H_
