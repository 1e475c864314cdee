// Reductions over runs of rows. NVRTC gets this as text, after the constants of
// SpecializeSegments().
//
// A warp is kDown x kAcross lanes, and has a tile of kTileCols columns. A lane has kPacks packs of
// them, with its neighbours' packs between. The order in which a segment's rows are taken depends
// on its length and the width alone:
// - One lane takes a short segment's rows in turn.
// - A longer one is cut, from its start, into pieces of kPieceRows, and a warp takes each.
// - Pieces are joined in a tree, with a launch for each level.
//
// The warp that owns a segment takes its first piece. For the others, the matrix is seen as windows
// of kPieceRows rows. At most one of them starts in a window, and it belongs to the segment that
// has the window's first row.

#include "base/reducers.h"
#include "kernels/await.cuh"
#include "kernels/sequences/offsets.cuh"
#include "kernels/sequences/segments_arguments.h"

namespace weir {

constexpr int kDown = kWarp / kAcross;
constexpr int kSpread = kAcross * kPack;  // The columns from one of a lane's packs to the next.

using State = R::State;
using Cells = CellPack<T, kPack>;
using Results = CellPack<Result, kPack>;
using StatePack = CellPack<State, kPack>;
struct States {
  StatePack packs[kPacks];
};

__device__ __forceinline__ int64_t IdAt(const SegmentArguments& a, int64_t position) {
  return static_cast<const Id*>(a.ids)[position];
}

__device__ __forceinline__ bool IsStoredRow(const SegmentArguments& a, int64_t id) {
  return static_cast<uint64_t>(id) < static_cast<uint64_t>(a.stored_rows);
}

// Of the positions first, first + step and so on. Bad ids come before bad offsets: see SegmentJob.
__device__ __forceinline__ int64_t FirstBad(const SegmentArguments& a, int64_t first,
                                            int64_t step) {
  int64_t found = a.offsets.FirstBad(first, step);
#pragma unroll 8
  for (int64_t i = first; kGathers && i < a.offsets.rows; i += step)
    found = IsStoredRow(a, IdAt(a, i)) ? found : min(found, i - a.offsets.rows);
  return found;
}

__device__ __forceinline__ void Report(const SegmentArguments& a, int64_t first_bad) {
  if (first_bad >= 0) return a.offsets.Report(first_bad, a.verdict);
  a.verdict[kBadPosition] = first_bad;
  a.verdict[kBadOffset] = IdAt(a, a.offsets.rows + first_bad);
}

__device__ __forceinline__ State FromOtherLane(State state, int mask) {
  unsigned words[(sizeof(State) + 3) / 4] = {};
  memcpy(words, &state, sizeof state);
  for (unsigned& word : words) word = __shfl_xor_sync(~0U, word, mask);
  memcpy(&state, words, sizeof state);
  return state;
}

class SegmentWarp {
 public:
  __device__ __forceinline__ SegmentWarp(const SegmentArguments& a, unsigned block)
      : a_(a),
        warp_(int64_t{block} * kSegmentWarps + threadIdx.x / kWarp),
        index_(warp_ / a.tiles),
        col_((warp_ - index_ * a.tiles) * kTileCols + threadIdx.x % kAcross * kPack),
        cols_left_(min(a.cols - col_, int64_t{kTileCols})) {}

  __device__ __forceinline__ void Reduce() const {
    if (index_ >= a_.owners) {
      if (index_ - a_.owners >= a_.windows) return;
      const SegmentPiece piece = PieceIn(index_ - a_.owners);
      if (col_ == 0 && Down() == 0) a_.pieces[index_ - a_.owners] = piece;
      if (piece.number > 0) TakePiece(piece);
      return;
    }
    const int64_t own = index_ * a_.segments_each + Down();
    const bool owns = Down() < a_.segments_each && own < a_.offsets.segments;
    const Segment segment = owns ? a_.offsets.Get(own) : Segment{};
    if (owns && segment.length <= kLongestByOneLane)
      Finish(segment, TakeRows(segment.begin, 0, 1, segment.length));
    const bool leads = threadIdx.x % kAcross == 0 && segment.length > kLongestByOneLane;
    for (unsigned rest = __ballot_sync(~0U, leads); rest != 0; rest &= rest - 1)
      TakePiece({FromLane(segment, __ffs(rest) - 1), 0});
  }

  // The warp of a group's second state joins the group, since the first may have no window.
  __device__ __forceinline__ void Join() const {
    if (index_ >= a_.windows) return;
    const auto [segment, number] = a_.pieces[index_];
    if ((number & (a_.span * kJoinedPieces - 1)) != a_.span) return;
    const int64_t first = number - a_.span;
    const int64_t pieces = (segment.length + kPieceRows - 1) / kPieceRows;
    const int count = min((pieces - first + a_.span - 1) / a_.span, int64_t{kJoinedPieces});
    States states = Start();
#pragma unroll 4
    for (int i = Down(); i < count; i += kDown) {
      const State* const others = StatesOf({segment, first + i * a_.span});
      EACH(p, kPacks) {
        if (!Has(p)) break;
        const StatePack other = StatePack::At(others + p * kSpread);
        StatePack& own = states.packs[p];
        EACH(c, kPack) own.cells[c] = R::Merge(own.cells[c], other.cells[c]);
      }
    }
    Deliver({segment, first}, states, pieces <= a_.span * kJoinedPieces);
  }

 private:
  static __device__ __forceinline__ int Down() { return threadIdx.x % kWarp / kAcross; }
  __device__ __forceinline__ bool Has(int pack) const { return pack * kSpread < cols_left_; }

  static __device__ __forceinline__ States Start() {
    States states;
    EACH(p, kPacks) EACH(c, kPack) states.packs[p].cells[c] = R::Start();
    return states;
  }

  // Its number is 0 if no later piece starts there.
  __device__ __forceinline__ SegmentPiece PieceIn(int64_t window) const {
    const int64_t top = window * kPieceRows;
    const Segment segment =
        LastSegment(a_.offsets, [&](const Segment& s) { return s.begin <= top; });
    const int64_t number = (top - segment.begin + kPieceRows - 1) / kPieceRows;
    return {segment, number > 0 && number * kPieceRows < segment.length ? number : 0};
  }

  __device__ __forceinline__ State* StatesOf(const SegmentPiece& piece) const {
    const int64_t window = piece.segment.begin / kPieceRows + piece.number;
    return static_cast<State*>(a_.states) + (2 * window + (piece.number == 0)) * a_.cols + col_;
  }

  // A bad id reads the table's first row.
  __device__ __forceinline__ const T* StoredRow(int64_t row) const {
    if constexpr (kGathers) {
      const int64_t id = IdAt(a_, row);
      row = IsStoredRow(a_, id) ? id : 0;
    }
    return static_cast<const T*>(a_.cells) + row * a_.stride + col_;
  }

  static __device__ __forceinline__ void Add(State& state, T stored, Weighted weight) {
    Weighted cell = scalar::Convert<Weighted>(stored);
    if constexpr (kHasWeights) cell = scalar::Multiply(cell, weight);
    R::Add(state, scalar::Convert<Reduced>(cell), 0);
  }

  // Of the `count` rows from `top` on: first, first + step and so on.
  __device__ __forceinline__ States TakeRows(int64_t top, int first, int step, int count) const {
    States states = Start();
    for (int i = first; Has(0) && i < count; i += kLoadedRows * step) {
      // Past the end it finds the last row again, so that no branch comes between the ids' loads.
      const T* stored[kLoadedRows];
      Weighted weights[kLoadedRows] = {};
      EACH(j, kLoadedRows) {
        const int64_t row = top + min(i + j * step, count - 1);
        stored[j] = StoredRow(row);
        if constexpr (kHasWeights) weights[j] = static_cast<const Weighted*>(a_.weights)[row];
      }
      Cells rows[kLoadedRows][kPacks] = {};
      EACH(j, kLoadedRows) EACH(p, kPacks) {
        if (i + j * step < count && Has(p)) rows[j][p] = Cells::At(stored[j] + p * kSpread);
      }
      EACH(j, kLoadedRows) {
        if (i + j * step >= count) break;
        EACH(p, kPacks)
        EACH(c, kPack) Add(states.packs[p].cells[c], rows[j][p].cells[c], weights[j]);
      }
    }
    EACH(p, kPacks) for (State& state : states.packs[p].cells) state = R::Seal(state);
    return states;
  }

  __device__ __forceinline__ void TakePiece(const SegmentPiece& piece) const {
    const int64_t skipped = piece.number * kPieceRows;
    const int count = min(piece.segment.length - skipped, int64_t{kPieceRows});
    Deliver(piece, TakeRows(piece.segment.begin + skipped, Down(), kDown, count),
            piece.segment.length <= kPieceRows);
  }

  __device__ __forceinline__ void Deliver(const SegmentPiece& piece, States states,
                                          bool is_all) const {
    EACH(bit, 5) EACH(p, kPacks) EACH(c, kPack) {
      State& state = states.packs[p].cells[c];
      if (1 << bit >= kAcross) state = R::Merge(state, FromOtherLane(state, 1 << bit));
    }
    if (Down() != 0) return;
    if (is_all) return Finish(piece.segment, states);
    EACH(p, kPacks) {
      if (Has(p)) states.packs[p].StoreAt(StatesOf(piece) + p * kSpread);
    }
  }

  __device__ __forceinline__ void Finish(const Segment& segment, const States& states) const {
    Result* const row = static_cast<Result*>(a_.result) + segment.index * a_.cols + col_;
    EACH(p, kPacks) {
      if (!Has(p)) return;
      Results results;
      EACH(c, kPack) {
        results.cells[c] =
            scalar::Convert<Result>(R::Finish(states.packs[p].cells[c], segment.length));
      }
      results.StoreAt(row + p * kSpread);
    }
  }

  const SegmentArguments& a_;
  const int64_t warp_;
  const int64_t index_;  // Among those of its tile.
  const int64_t col_;
  const int cols_left_;
};

constexpr int kThreads = kSegmentWarps * kWarp;

extern "C" __global__ void __launch_bounds__(kThreads)
    weir_main(const __grid_constant__ SegmentArguments a) {
  __shared__ int64_t words[kSegmentWarps];
  AwaitEarlierKernels();
  if (a.is_short) LetNextKernelStart();
  if (blockIdx.x >= a.checkers) return SegmentWarp(a, blockIdx.x - a.checkers).Reduce();
  const int64_t first_bad =
      LeastInBlock(FirstBad(a, blockIdx.x * kThreads + threadIdx.x, a.checkers * kThreads), words);
  if (threadIdx.x != 0) return;
  if (a.checkers == 1) return Report(a, first_bad);
  a.first_bad[blockIdx.x] = first_bad;
}

// Block 0 joins what the checkers found.
extern "C" __global__ void __launch_bounds__(kThreads)
    weir_join(const __grid_constant__ SegmentArguments a) {
  __shared__ int64_t words[kSegmentWarps];
  AwaitEarlierKernels();
  LetNextKernelStart();
  if (blockIdx.x > 0) return SegmentWarp(a, blockIdx.x - 1).Join();
  if (a.checkers == 1 || a.span > 1) return;
  int64_t first_bad = a.offsets.segments + 1;
  for (int i = threadIdx.x; i < a.checkers; i += kThreads)
    first_bad = min(first_bad, a.first_bad[i]);
  first_bad = LeastInBlock(first_bad, words);
  if (threadIdx.x == 0) Report(a, first_bad);
}

}  // namespace weir
