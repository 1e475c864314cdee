// What generated kernels are written in. NVRTC gets this as text, after the constants kPack,
// kPacks, kRows, kBlock, kFlat and kArguments.

#include "base/csr.h"
#include "base/reducers.h"
#include "kernels/await.cuh"

namespace weir {

constexpr int kCells = kPack * kPacks;
constexpr int kWarp = 32;

#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < count; ++i)

struct Arguments {
  int64_t rows, cols;  // As tiled.
  int64_t cells;
  int64_t group, tiles, chunks;
  int64_t words[kArguments];  // Addresses and constants.
};

template <typename T>
__device__ __forceinline__ T FromBits(int64_t bits) {
  T value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

template <typename T>
struct alignas(sizeof(T) * kPack) Pack {
  T cells[kPack];
};

template <typename T, int kSize>
struct List {
  T items[kSize];
};

// Where a thread works. Every thread of a block makes the same number of turns.
struct Place {
  __device__ __forceinline__ explicit Place(const Arguments& a)
      : group(a.group),
        groups(kBlock / group),
        lane(threadIdx.x % group),
        member(threadIdx.x / group),
        tile(blockIdx.x % static_cast<unsigned>(a.tiles)),
        chunk(blockIdx.x / static_cast<unsigned>(a.tiles)),
        first_col((int64_t{tile} * kPacks * group + lane) * kPack) {
    EACH(u, kPacks) has_cols[u] = member < groups && Col(u * kPack) < a.cols;
  }

  __device__ __forceinline__ int64_t Col(int e) const {
    return first_col + PackOffset(e / kPack) + e % kPack;
  }
  __device__ __forceinline__ int PackOffset(int u) const { return u * group * kPack; }

  int group, groups, lane, member;
  unsigned tile, chunk;
  int64_t first_col;
  bool has_cols[kPacks];
};

// The rows that a thread works on in one turn.
struct Turn {
  __device__ __forceinline__ Turn(const Arguments& a, const Place& place, int64_t top) {
    EACH(r, kRows) {
      row[r] = top + r * place.groups + place.member;
      start[r] = row[r] * a.cols;
      has_row[r] = kFlat ? start[r] + place.first_col < a.cells : row[r] < a.rows;
      has_row[r] &= place.member < place.groups;
      leads[r] = has_row[r] && place.lane == 0;
      EACH(u, kPacks) has[r][u] = has_row[r] && place.has_cols[u];
    }
  }

  int64_t row[kRows], start[kRows];
  bool has_row[kRows], leads[kRows], has[kRows][kPacks];
};

// Cells outside the matrix are 1, which no operator takes a slow path for.
template <typename T>
__device__ __forceinline__ void LoadCells(T (&to)[kRows][kCells], const T* from, const Place& place,
                                          const Turn& turn) {
  EACH(r, kRows) EACH(u, kPacks) {
    Pack<T> pack;
    EACH(v, kPack) pack.cells[v] = 1;
    if (turn.has[r][u]) {
      pack = *reinterpret_cast<const Pack<T>*>(from + turn.start[r] + place.first_col +
                                               place.PackOffset(u));
    }
    EACH(v, kPack) to[r][u * kPack + v] = pack.cells[v];
  }
}

template <typename T>
__device__ __forceinline__ void StoreCells(T* to, const T (&from)[kRows][kCells],
                                           const Place& place, const Turn& turn) {
  EACH(r, kRows) EACH(u, kPacks) {
    Pack<T> pack;
    EACH(v, kPack) pack.cells[v] = from[r][u * kPack + v];
    if (turn.has[r][u]) {
      *reinterpret_cast<Pack<T>*>(to + turn.start[r] + place.first_col + place.PackOffset(u)) =
          pack;
    }
  }
}

// One instruction, where the portable form takes five.
#if __CUDA_ARCH__ >= 800
template <>
__device__ __forceinline__ float reducer::Max<float>::Merge(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

template <>
__device__ __forceinline__ float reducer::Min<float>::Merge(float a, float b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#endif

template <typename State>
__device__ __forceinline__ State* SharedStates() {
  extern __shared__ double shared_states[];
  return reinterpret_cast<State*>(shared_states);
}

template <typename State>
__device__ __forceinline__ State ShuffleXor(State state, int mask) {
  int words[sizeof state / 4];
  memcpy(words, &state, sizeof state);
  EACH(i, sizeof state / 4) words[i] = __shfl_xor_sync(~0U, words[i], mask);
  memcpy(&state, words, sizeof state);
  return state;
}

// Joins the states of a group, whose size is a power of two. Each of its threads gets the result.
template <typename R>
__device__ __forceinline__ typename R::State WithinGroup(typename R::State state, int group) {
  state = R::Seal(state);
  EACH(step, 5) {
    if ((1 << step) < group) state = R::Merge(state, ShuffleXor(state, 1 << step));
  }
  if (group > kWarp) {
    auto* const warps = SharedStates<typename R::State>();
    const int count = group / kWarp;
    if (threadIdx.x % kWarp == 0) warps[threadIdx.x / kWarp] = state;
    __syncthreads();
    state = warps[(threadIdx.x / kWarp & -count) + (threadIdx.x & (count - 1))];
    for (int mask = 1; mask < count; mask *= 2) state = R::Merge(state, ShuffleXor(state, mask));
    __syncthreads();
  }
  return state;
}

// The spread of a whole row. Its cells are in registers, so a second pass is cheaper than the
// divisions that merging states would take.
template <typename R, typename CellAt>
__device__ __forceinline__ typename R::State SpreadOfRow(const Arguments& a, const Place& place,
                                                         CellAt cell) {
  using Sum = reducer::Sum<double>;
  const double count = a.cols;
  double total = 0, sum = 0, squares = 0;
  EACH(e, kCells) if (place.has_cols[e / kPack]) total += cell(e);
  const double origin = WithinGroup<Sum>(total, place.group) * (1 / count);
  EACH(e, kCells) if (place.has_cols[e / kPack]) {
    const double difference = cell(e) - origin;
    sum += difference;
    squares = fma(difference, difference, squares);
  }
  return R::Seal(
      {count, origin, WithinGroup<Sum>(sum, place.group), WithinGroup<Sum>(squares, place.group)});
}

// Joins the sealed states of the threads that have the same lane. Group 0 gets the result.
template <typename R>
__device__ __noinline__ typename R::State AcrossGroups(typename R::State state, int group) {
  auto* const states = SharedStates<typename R::State>();
  const int member = threadIdx.x / group;
  for (int left = kBlock / group; left > 1;) {
    const int kept = (left + 1) / 2;
    if (member >= kept && member < left) states[threadIdx.x] = state;
    __syncthreads();
    if (member + kept < left) state = R::Merge(state, states[threadIdx.x + kept * group]);
    left = kept;
  }
  __syncthreads();
  return state;
}

// A reducing output: the results if there is one part, and otherwise each part's states.
template <typename R>
struct Reduction {
  typename R::Result* results;
  typename R::State* states;
  int64_t size, parts, count;

  __device__ __forceinline__ void Put(int64_t part, int64_t offset, typename R::State state) const {
    if (parts == 1) {
      results[offset] = R::Finish(state, count);
    } else {
      states[part * size + offset] = state;
    }
  }

  // A rolled loop over a copy compiles in a third of the time, and leaves `states` in registers.
  __device__ __forceinline__ void PutCols(const typename R::State (&states)[kCells],
                                          const Place& place, int64_t cols, int64_t first,
                                          int stride) const {
    typename R::State copy[kCells];
    EACH(e, kCells) copy[e] = states[e];
#pragma unroll 1
    for (int e = 0; e < kCells; ++e) {
      const auto state = AcrossGroups<R>(R::Seal(copy[e]), place.group);
      const int64_t col = place.Col(e);
      if (place.member == 0 && col < cols) Put(place.chunk, first + col * stride, state);
    }
  }

  // The second kernel. A block takes a run of results, and its groups share out the parts.
  __device__ __forceinline__ void Join() const {
    if (parts == 1) return;
    int group = parts >= 128 ? 4 : parts >= 16 ? 32 : kBlock;
    while (group >= 2 * size) group /= 2;
    for (int64_t first = int64_t{blockIdx.x} * group; first < size; first += gridDim.x * group) {
      const int64_t offset = first + threadIdx.x % group;
      typename R::State state = R::Start();
      if (offset < size) {
#pragma unroll 4
        for (int64_t part = threadIdx.x / group; part < parts; part += kBlock / group) {
          state = R::Merge(state, states[part * size + offset]);
        }
      }
      state = AcrossGroups<R>(state, group);
      if (threadIdx.x < group && offset < size) results[offset] = R::Finish(state, count);
    }
  }
};

}  // namespace weir
