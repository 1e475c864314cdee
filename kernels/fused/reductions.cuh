// The reductions of generated kernels, in the orders of order.h. NVRTC gets this as text, after
// prelude.cuh.

#include "kernels/fused/prelude.cuh"

namespace weir {

template <typename R>
__device__ __forceinline__ typename R::State* SharedStates() {
  extern __shared__ double shared_states[];
  return reinterpret_cast<typename R::State*>(shared_states);
}

// A *line* is a row as one thread sees it. This one is shared by a group, whose size is a power of
// two or a multiple of a warp.
struct SharedLine {
  static constexpr int kCellsInPack = kPack;
  static constexpr int kOwnPacks = kPacks;
  static constexpr int kSegmentPacks = kPacks < kSegment ? kPacks : kSegment;

  __device__ __forceinline__ int threads() const { return place.group; }
  __device__ __forceinline__ bool Has(int u) const { return place.has_cols[u]; }
  __device__ __forceinline__ double CellsIn(int segment) const {
    constexpr int64_t kSize = kWarp * kSegment * kPack;
    const int64_t left = place.first_col - place.lane % kWarp * kPack + segment * kSize;
    return scalar::Maximum<int64_t>(scalar::Minimum(cols - left, kSize), 0);
  }

  const Place& place;
  int64_t cols;
};

// A row of a narrow matrix, all of which each thread has.
template <int kCount, int kNarrowPack>
struct OwnLine {
  static constexpr int kCellsInPack = kNarrowPack;
  static constexpr int kOwnPacks = kCount / kNarrowPack;
  static constexpr int kSegmentPacks = kOwnPacks;

  __device__ __forceinline__ int threads() const { return 1; }
  __device__ __forceinline__ bool Has(int) const { return true; }
  __device__ __forceinline__ double CellsIn(int) const { return kCount; }
};

// In each of the next five, every thread that takes part gets the result.
template <typename R>
__device__ __forceinline__ typename R::State WithinWarp(typename R::State state, int threads) {
  EACH(step, 5) {
    if ((16 >> step) < threads) state = R::Merge(state, ShuffleXor(state, 16 >> step));
  }
  return state;
}

template <typename R>
__device__ __forceinline__ typename R::State AcrossWarps(typename R::State state, int threads) {
  if (threads <= kWarp) return state;
  auto* const warps = SharedStates<R>();
  const int count = threads / kWarp;
  if (threadIdx.x % kWarp == 0) warps[threadIdx.x / kWarp] = state;
  __syncthreads();
  const int own = threadIdx.x & (~0U >> __clz(count - 1));
  state = own < count ? warps[threadIdx.x / threads * count + own] : R::Start();
#pragma unroll 1
  for (int mask = 1; mask < count; mask *= 2) state = R::Merge(state, ShuffleXor(state, mask));
  __syncthreads();
  return state;
}

// `pack(u)` is the sealed state of the thread's pack u.
template <typename R, typename Line, typename PackState>
__device__ __forceinline__ typename R::State JoinSegment(const Line& line, int segment,
                                                         PackState pack) {
  const auto own = ByHalves<R, Line::kSegmentPacks>([&](int i) {
    const int u = segment * Line::kSegmentPacks + i;
    return u < Line::kOwnPacks ? pack(u % Line::kOwnPacks) : R::Start();
  });
  return WithinWarp<R>(own, line.threads());
}

template <typename R, typename Line, typename SegmentState>
__device__ __forceinline__ typename R::State JoinSegments(const Line& line, SegmentState segment) {
  constexpr int kCount = (Line::kOwnPacks + Line::kSegmentPacks - 1) / Line::kSegmentPacks;
  return AcrossWarps<R>(InPairs<R, kCount>(segment), line.threads());
}

template <typename R, typename Line, typename PackState>
__device__ __forceinline__ typename R::State JoinPacks(const Line& line, PackState pack) {
  return JoinSegments<R>(line, [&](int segment) { return JoinSegment<R>(line, segment, pack); });
}

// `add(state, e)` takes in the thread's cell e.
template <typename R, typename Line, typename Add>
__device__ __forceinline__ typename R::State StateOfPack(const Line& line, int u, Add add) {
  auto state = R::Start();
  if (line.Has(u)) EACH(v, Line::kCellsInPack) add(state, u * Line::kCellsInPack + v);
  return R::Seal(state);
}

template <typename R, typename Line, typename Add>
__device__ __forceinline__ typename R::State ReduceInOrder(const Line& line, Add add) {
  return JoinPacks<R>(line, [&](int u) { return StateOfPack<R>(line, u, add); });
}

// With fewer shuffles, for a reducer that does not round.
template <typename R, typename Line, typename Add>
__device__ __forceinline__ typename R::State ReduceInAnyOrder(const Line& line, Add add) {
  auto state = R::Start();
  EACH(e, Line::kOwnPacks * Line::kCellsInPack) if (line.Has(e / Line::kCellsInPack)) add(state, e);
  return AcrossWarps<R>(WithinWarp<R>(R::Seal(state), line.threads()), line.threads());
}

// The upper word of a double says enough of its size.
struct LargestWord {
  using State = int;
  static __device__ __forceinline__ int Seal(int state) { return state; }
  static __device__ __forceinline__ int Start() { return 0; }
  static __device__ __forceinline__ int Merge(int a, int b) { return max(a, b); }
};

// A segment's cells share one origin and one scale, which saves the divisions that merging their
// states would take.
template <typename R, typename Line, typename CellAt>
__device__ __forceinline__ typename R::State ReduceSpread(const Line& line, CellAt cell) {
  return JoinSegments<R>(line, [&](int segment) {
    const auto pass = [&]<typename By>(By, auto add) {
      return JoinSegment<By>(line, segment, [&](int u) { return StateOfPack<By>(line, u, add); });
    };
    const reducer::Total<double> total;
    auto state = R::Start();
    if constexpr (sizeof(cell(0)) == sizeof(double)) {
      const int largest = pass(LargestWord(), [&](int& most, int e) {
        most = max(most, __double2hiint(fabs(cell(e))));
      });
      const double size = __hiloint2double(largest, 0);
      state.scale = size <= 0x1p-300 ? 1 / state.kStep : size <= 0x1p400 ? 1 : state.kStep;
    }
    const auto difference = [&](int e) { return cell(e) * state.Scale() - state.origin; };
    state.count = line.CellsIn(segment);
    const auto first = cell(segment * Line::kSegmentPacks * Line::kCellsInPack);
    state.origin =
        (line.threads() > 1 ? __shfl_sync(~0U, first, 0, min(line.threads(), kWarp)) : first) *
        state.Scale();
    state.sum = pass(total, [&](double& sum, int e) { sum += difference(e); });
    state.squares =
        pass(total, [&](double& sum, int e) { sum = fma(difference(e), difference(e), sum); });
    return R::Seal(state);
  });
}

// A reducing output: the results if there is one part, and otherwise each part's states. A part is
// one of `tiles` in one of `chunks`.
template <typename R>
struct Reduction {
  void* results;
  typename R::State* states;
  int64_t size, chunks, tiles, count;

  __device__ __forceinline__ void Put(int64_t part, int64_t offset, typename R::State state) const {
    if (chunks * tiles == 1) {
      reducer::Deliver<R>(results, offset, state, count);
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
      const auto state =
          AcrossGroups<R>(R::Seal(copy[e]), place.group, place.groups, SharedStates<R>());
      const int64_t col = place.Col(e);
      if (place.member == 0 && col < cols) Put(place.chunk, first + col * stride, state);
    }
  }

  // A block with several tiles beside it has only one group, so a row's tiles are joined first.
  __device__ __forceinline__ void PutAll(const typename R::State (&packs)[kPacks],
                                         const Place& place, int64_t offset) const {
    auto state = JoinPacks<R>(SharedLine{place}, [&](int u) { return R::Seal(packs[u]); });
    state = AcrossGroups<R>(state, place.group, place.groups, SharedStates<R>());
    if (threadIdx.x == 0) Put(blockIdx.x, offset, state);
  }

  __device__ __forceinline__ void PutAllInAnyOrder(typename R::State state, int64_t offset) const {
    state = AcrossGroups<R>(R::Seal(state), 1, blockDim.x, SharedStates<R>());
    if (threadIdx.x == 0) Put(blockIdx.x, offset, state);
  }

  // The second kernel. A block takes a run of results, and its groups share out the parts. Each
  // chunk's tiles are padded to a power of two.
  __device__ __forceinline__ void Join() const {
    if (chunks * tiles == 1) return;
    const int shift = 64 - __clzll(tiles - 1);
    const int64_t parts = chunks << shift;
    int group = parts >= 128 ? 4 : parts >= 16 ? 32 : kBlock;
    while (group >= 2 * size) group /= 2;
    for (int64_t first = int64_t{blockIdx.x} * group; first < size; first += gridDim.x * group) {
      const int64_t offset = first + threadIdx.x % group;
      const auto part = [&](int64_t i) {
        const int64_t chunk = i >> shift;
        const int64_t tile = i - (chunk << shift);
        return offset < size && tile < tiles ? states[(chunk * tiles + tile) * size + offset]
                                             : R::Start();
      };
      const auto state = AcrossParts<R>(parts, group, kBlock / group, SharedStates<R>(), part);
      if (threadIdx.x < group && offset < size) reducer::Deliver<R>(results, offset, state, count);
    }
  }
};

}  // namespace weir
