// Reductions over runs of rows. NVRTC gets this as text, after the constants of
// SpecializeSegments().
//
// A warp is kDown x kAcross lanes, and has a tile of kAcross packs of columns. The order in which a
// segment's rows are taken depends on its length and the width alone:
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

using State = R::State;
using Cells = CellPack<T, kPack, kIsAligned ? kPack * sizeof(T) : sizeof(T)>;
constexpr int kLoadsAtOnce = 8;
using Results = CellPack<Result, kPack>;
using States = CellPack<State, kPack>;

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
        col_(((warp_ - index_ * a.tiles) * kAcross + threadIdx.x % kAcross) * kPack) {}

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
    for (int i = Down(); has_cols() && i < count; i += kDown) {
      const States other = States::At(StatesOf({segment, first + i * a_.span}));
      EACH(c, kPack) states.cells[c] = R::Merge(states.cells[c], other.cells[c]);
    }
    Deliver({segment, first}, states, pieces <= a_.span * kJoinedPieces);
  }

 private:
  static __device__ __forceinline__ int Down() { return threadIdx.x % kWarp / kAcross; }
  __device__ __forceinline__ bool has_cols() const { return col_ < a_.cols; }

  static __device__ __forceinline__ States Start() {
    States states;
    EACH(c, kPack) states.cells[c] = R::Start();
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

  // The only place that reads the matrix.
  __device__ __forceinline__ Cells LoadRow(int64_t row) const {
    return Cells::At(static_cast<const T*>(a_.x) + row * a_.stride + col_);
  }

  // Of the `count` rows from `top` on: first, first + step and so on.
  __device__ __forceinline__ States TakeRows(int64_t top, int first, int step, int count) const {
    States states = Start();
    for (int i = first; has_cols() && i < count; i += kLoadsAtOnce * step) {
      Cells rows[kLoadsAtOnce];
      EACH(j, kLoadsAtOnce) {
        if (i + j * step < count) rows[j] = LoadRow(top + i + j * step);
      }
      EACH(j, kLoadsAtOnce) {
        if (i + j * step >= count) break;
        EACH(c, kPack) R::Add(states.cells[c], rows[j].cells[c], 0);
      }
    }
    EACH(c, kPack) states.cells[c] = R::Seal(states.cells[c]);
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
    EACH(bit, 5) EACH(c, kPack) {
      if (1 << bit >= kAcross)
        states.cells[c] = R::Merge(states.cells[c], FromOtherLane(states.cells[c], 1 << bit));
    }
    if (Down() != 0) return;
    if (is_all) return Finish(piece.segment, states);
    if (has_cols()) states.StoreAt(StatesOf(piece));
  }

  __device__ __forceinline__ void Finish(const Segment& segment, const States& states) const {
    if (!has_cols()) return;
    Results results;
    EACH(c, kPack)
    results.cells[c] = scalar::Convert<Result>(R::Finish(states.cells[c], segment.length));
    results.StoreAt(static_cast<Result*>(a_.result) + segment.index * a_.cols + col_);
  }

  const SegmentArguments& a_;
  const int64_t warp_;
  const int64_t index_;  // Among those of its tile.
  const int64_t col_;
};

constexpr int kThreads = kSegmentWarps * kWarp;

extern "C" __global__ void __launch_bounds__(kThreads)
    weir_main(const __grid_constant__ SegmentArguments a) {
  __shared__ int64_t words[kSegmentWarps];
  AwaitEarlierKernels();
  if (a.is_short) LetNextKernelStart();
  if (blockIdx.x >= a.checkers) return SegmentWarp(a, blockIdx.x - a.checkers).Reduce();
  const int64_t first_bad = LeastInBlock(
      a.offsets.FirstBad(blockIdx.x * kThreads + threadIdx.x, a.checkers * kThreads), words);
  if (threadIdx.x != 0) return;
  if (a.checkers == 1) return a.offsets.Report(first_bad, a.verdict);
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
  if (threadIdx.x == 0) a.offsets.Report(first_bad, a.verdict);
}

}  // namespace weir
