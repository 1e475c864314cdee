// How the lanes of a generated sparse kernel read cells and share them. NVRTC gets this as text.

#include "kernels/each.cuh"
#include "kernels/sparse/packs.h"

namespace weir {

constexpr int kWarp = 32;
constexpr int kSteps = 4;  // Loads of dense rows that a lane has in flight.

struct Entry {
  int64_t index, row, col;
};

__device__ __forceinline__ int Lane() { return threadIdx.x % kWarp; }

template <typename T>
__device__ __forceinline__ T FromLane(T value, int lane) {
  return __shfl_sync(~0U, value, lane);
}

// Joins the sealed states of lanes that differ in the bits from `low` up to `high`. All get the
// result.
template <typename R>
__device__ __forceinline__ typename R::State JoinLanes(typename R::State state, int low = 1,
                                                       int high = kWarp) {
  EACH(step, 5) if (low <= (1 << step) && (1 << step) < high) {
    int words[sizeof state / 4];
    memcpy(words, &state, sizeof state);
    EACH(i, sizeof state / 4) words[i] = __shfl_xor_sync(~0U, words[i], 1 << step);
    typename R::State other;
    memcpy(&other, words, sizeof other);
    state = R::Merge(state, other);
  }
  return state;
}

// A reducer of packs, which adds them cell by cell.
template <typename T, int kSize = kPackCells<T>>
struct PackSum {
  using State = Pack<T, kSize>;
  static __device__ __forceinline__ State Start() { return {}; }
  static __device__ __forceinline__ State Merge(State a, State b) {
    EACH(c, kSize) a.cells[c] += b.cells[c];
    return a;
  }
  static __device__ __forceinline__ void Add(State& state, State pack, int64_t) {
    state = Merge(state, pack);
  }
  static __device__ __forceinline__ State Seal(State state) { return state; }
};

// With zeros after the first `count` cells. `kIsAligned` promises a whole pack at its alignment,
// and changes only how it is loaded.
template <bool kIsAligned, typename T, int kSize = kPackCells<T>>
__device__ __forceinline__ Pack<T, kSize> ReadPack(const T* from, int64_t count) {
  if constexpr (kIsAligned) {
    return *reinterpret_cast<const Pack<T, kSize>*>(from);
  } else {
    Pack<T, kSize> pack;
    EACH(c, kSize) pack.cells[c] = c < count ? from[c] : 0;
    return pack;
  }
}

// No more than its first `count` cells.
template <typename T, int kSize>
__device__ __forceinline__ void WritePack(T* to, Pack<T, kSize> pack, int64_t count) {
  if (count >= kSize && reinterpret_cast<int64_t>(to) % alignof(Pack<T, kSize>) == 0) {
    *reinterpret_cast<Pack<T, kSize>*>(to) = pack;
  } else {
    EACH(c, kSize) if (c < count) to[c] = pack.cells[c];
  }
}

}  // namespace weir
