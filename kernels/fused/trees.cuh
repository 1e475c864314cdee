// Joining reducers' states in the orders of order.h. Compiled by nvcc and, as text, by NVRTC.

#ifndef WEIR_KERNELS_FUSED_TREES_CUH_
#define WEIR_KERNELS_FUSED_TREES_CUH_

#include "base/reducers.h"

namespace weir {

constexpr int kWarp = 32;

// Joins leaf(0) up to leaf(kCount - 1), first those that are furthest apart.
template <typename R, int kCount, int kFirst = 0, int kStride = 1, typename Leaf>
__device__ __forceinline__ typename R::State ByHalves(Leaf leaf) {
  if constexpr (kFirst + kStride >= kCount) {
    return leaf(kFirst);
  } else {
    return R::Merge(ByHalves<R, kCount, kFirst, 2 * kStride>(leaf),
                    ByHalves<R, kCount, kFirst + kStride, 2 * kStride>(leaf));
  }
}

// The same, first neighbours. kCount is at most kSize.
template <typename R, int kCount, int kFirst = 0, int kSize = 8, typename Leaf>
__device__ __forceinline__ typename R::State InPairs(Leaf leaf) {
  if constexpr (kSize == 1) {
    return leaf(kFirst);
  } else if constexpr (kFirst + kSize / 2 >= kCount) {
    return InPairs<R, kCount, kFirst, kSize / 2>(leaf);
  } else {
    return R::Merge(InPairs<R, kCount, kFirst, kSize / 2>(leaf),
                    InPairs<R, kCount, kFirst + kSize / 2, kSize / 2>(leaf));
  }
}

// The same for a power of two that is known only at run time, up to 2^22.
template <typename R, typename Leaf>
__device__ __forceinline__ typename R::State RunInPairs(int count, Leaf leaf) {
  union Stack {
    __device__ Stack() {}
    typename R::State states[20];  // The last of 8 leaves, 16, 32... that has no neighbour yet.
  } stack;
  typename R::State state = R::Start();
#pragma unroll 1
  for (int first = 0; first < count; first += 8) {
    state = InPairs<R, 8>([&](int i) { return first + i < count ? leaf(first + i) : R::Start(); });
    int level = 0;
    for (int done = first / 8; done % 2 == 1; done /= 2)
      state = R::Merge(stack.states[level++], state);
    if (first + 8 < count) stack.states[level] = state;
  }
  return state;
}

template <typename State>
__device__ __forceinline__ State ShuffleXor(State state, int mask) {
  int words[sizeof state / 4];
  memcpy(words, &state, sizeof state);
#pragma unroll
  for (int& word : words) word = __shfl_xor_sync(~0U, word, mask);
  memcpy(&state, words, sizeof state);
  return state;
}

// A block has `groups` groups of `group` threads. Joins the states of the threads that have the
// same place in theirs, in pairs. Group 0 gets the result. Any further threads have Start().
// `shared` has room for a state a thread.
template <typename R>
__device__ __noinline__ typename R::State AcrossGroups(typename R::State state, int group,
                                                       int groups, typename R::State* shared) {
  const int member = threadIdx.x / group;
  int stride = 1;
  for (; stride < groups && (group & (group - 1)) == 0 && stride * group < kWarp; stride *= 2)
    state = R::Merge(state, ShuffleXor(state, stride * group));
  if (stride >= groups) return state;
  for (; stride < groups; stride *= 2) {
    const int place = member & (2 * stride - 1);
    if (place == stride) shared[threadIdx.x] = state;
    __syncthreads();
    if (place == 0 && member + stride < groups)
      state = R::Merge(state, shared[threadIdx.x + stride * group]);
  }
  __syncthreads();
  return state;
}

// The same for part(0) up to part(count - 1), which the groups share out.
template <typename R, typename Part>
__device__ __forceinline__ typename R::State AcrossParts(int64_t count, int group, int groups,
                                                         typename R::State* shared, Part part) {
  int run = 1;
  while (int64_t{run} * groups < count) run *= 2;
  const int64_t first = int64_t{threadIdx.x} / group * run;
  const auto own = [&](int i) { return first + i < count ? part(first + i) : R::Start(); };
  return AcrossGroups<R>(RunInPairs<R>(first < count ? run : 0, own), group, groups, shared);
}

// The first row of a stream. `across` is a power of two.
__device__ __forceinline__ int64_t FirstRowOf(int64_t stream, int64_t length, int64_t across) {
  return (stream & -across) * length + (stream & (across - 1));
}

}  // namespace weir

#endif  // WEIR_KERNELS_FUSED_TREES_CUH_
