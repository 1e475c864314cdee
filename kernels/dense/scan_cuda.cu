// A block scans a tile: the same stretch of one or more lines. Where lines are longer than that, a
// first pass finds each stretch's total, the totals are scanned in turn, and a second pass starts
// each stretch from the totals before it.

#include <algorithm>
#include <bit>

#include "kernels/dense/scan_cuda.h"
#include "kernels/dense/scanners.h"
#include "kernels/launch.cuh"

namespace weir {
namespace {

constexpr int kWarp = 32;
constexpr int kRun = 8;  // The consecutive slots of a tile that one thread scans.
constexpr int kSlots = kThreads * kRun;

struct Tiling {
  Lines lines;
  int width;          // Lines in a tile.
  int depth;          // Slots for a stretch.
  int64_t stretches;  // In a line.
  int64_t tiles;
};

// Slots for a row, so many that every row of a tile lies alike among the threads and the warps. Its
// order of addition then follows from its length alone.
int64_t SlotsForRow(int64_t length) {
  constexpr int64_t kWarpSlots = kWarp * kRun;
  if (length > kWarpSlots) return (length + kWarpSlots - 1) / kWarpSlots * kWarpSlots;
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(length)));
}

// Columns go at least a warp abreast, so that loads are coalesced.
Tiling TilingFor(const Lines& lines) {
  const int64_t abreast = lines.interleaved ? std::min<int64_t>(lines.count, kWarp) : 1;
  const int64_t depth =
      std::min(lines.interleaved ? lines.length : SlotsForRow(lines.length), kSlots / abreast);
  const int64_t width = std::min(lines.count, kSlots / depth);
  const int64_t stretches = (lines.length + depth - 1) / depth;
  return {lines, static_cast<int>(width), static_cast<int>(depth), stretches,
          (lines.count + width - 1) / width * stretches};
}

// A tile's slots hold one stretch after another. Gaps spread the threads' runs over the banks.
__device__ int Padded(int slot) { return slot + slot / kWarp; }

struct Place {
  int slot;
  int64_t offset;  // In the matrix, or -1 if the slot is spare.
};

// The `index`th cell of a tile, counting in the order of memory.
__device__ Place PlaceOf(const Tiling& tiling, int64_t first_line, int64_t stretch, int index) {
  const Lines& lines = tiling.lines;
  if (index >= tiling.width * tiling.depth) return {index, -1};
  const int across = lines.interleaved ? index % tiling.width : index / tiling.depth;
  const int along = lines.interleaved ? index / tiling.width : index % tiling.depth;
  const int64_t line = first_line + across;
  const int64_t position = stretch * tiling.depth + along;
  return {across * tiling.depth + along,
          line < lines.count && position < lines.length ? lines.OffsetOf(line, position) : -1};
}

template <typename Number>
__device__ Number FromLaneBelow(Number state, int distance) {
  return __shfl_up_sync(~0U, state, distance);
}

__device__ scanner::Product::State FromLaneBelow(scanner::Product::State state, int distance) {
  return {__shfl_up_sync(~0U, state.factor, distance),
          __shfl_up_sync(~0U, state.exponent, distance)};
}

// What lies before this thread's run in the stretch where the run begins. `tail` is what the run
// holds of the stretch where it ends. All of a block's threads call this together.
template <typename Scanner, typename State>
__device__ State BeforeRun(State tail, int depth) {
  __shared__ State tails[kThreads];
  const int thread = threadIdx.x;
  const int lane = thread % kWarp;
  const auto thread_that_starts = [depth](int slot) { return slot / depth * depth / kRun; };

  const int tail_start = thread_that_starts(thread * kRun + kRun - 1);
  for (int distance = 1; distance < kWarp; distance *= 2) {
    const State below = FromLaneBelow(tail, distance);
    if (lane >= distance && thread - distance >= tail_start) tail = Scanner::Merge(below, tail);
  }
  tails[thread] = tail;
  __syncthreads();

  const int start = thread_that_starts(thread * kRun);
  State before = Scanner::Start();
  for (int warp_end = start | (kWarp - 1); warp_end < thread; warp_end += kWarp) {
    before = Scanner::Merge(before, tails[warp_end]);
  }
  return lane > 0 && thread > start ? Scanner::Merge(before, tails[thread - 1]) : before;
}

// `totals` has a row for each line and a column for each stretch. If `to` is null this fills it in;
// otherwise it has been scanned, or lines have one stretch and it is not used.
template <typename Scanner, typename Cell>
__global__ void __launch_bounds__(kThreads)
    ScanTiles(Cell* to, const Cell* from, typename Scanner::State* totals, Tiling tiling) {
  using State = typename Scanner::State;
  __shared__ Cell cells[kSlots + kSlots / kWarp];
  const int thread = threadIdx.x;
  const int first = thread * kRun;
  for (int64_t tile = blockIdx.x; tile < tiling.tiles; tile += gridDim.x) {
    const int64_t first_line = tile / tiling.stretches * tiling.width;
    const int64_t stretch = tile % tiling.stretches;
    const int64_t end_line = scalar::Minimum(first_line + tiling.width, tiling.lines.count);
    Place places[kRun];
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      places[i] = PlaceOf(tiling, first_line, stretch, i * kThreads + thread);
      cells[Padded(places[i].slot)] = places[i].offset >= 0
                                          ? from[places[i].offset]
                                          : Scanner::template Lower<Cell>(Scanner::Start());
    }
    __syncthreads();

    State state = Scanner::Start();
    for (int i = 0, along = first % tiling.depth; i < kRun; ++i, ++along) {
      if (along == tiling.depth) {
        along = 0;
        state = Scanner::Start();
      }
      state = Scanner::Merge(state, Scanner::Lift(cells[Padded(first + i)]));
    }
    state = BeforeRun<Scanner>(state, tiling.depth);

    int64_t line = first_line + first / tiling.depth;
    for (int i = 0, along = first % tiling.depth; i < kRun && line < end_line; ++i) {
      const int64_t total = line * tiling.stretches + stretch;
      if (to != nullptr && stretch > 0 && (i == 0 || along == 0)) {
        state = Scanner::Merge(totals[total - 1], state);
      }
      Cell& cell = cells[Padded(first + i)];
      state = Scanner::Merge(state, Scanner::Lift(cell));
      cell = Scanner::template Lower<Cell>(state);
      if (++along < tiling.depth) continue;
      if (to == nullptr) totals[total] = state;
      state = Scanner::Start();
      along = 0;
      ++line;
    }
    __syncthreads();

    // In the next tile a thread fills the slots that it empties here, so no barrier is needed.
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      if (to != nullptr && places[i].offset >= 0)
        to[places[i].offset] = cells[Padded(places[i].slot)];
    }
  }
}

}  // namespace

int64_t CudaScanStates(const Lines& lines) {
  const Lines totals = {lines.count, TilingFor(lines).stretches};
  return totals.length > 1 ? totals.cells() + CudaScanStates(totals) : 0;
}

template <typename Scanner, typename Cell>
cudaError_t CudaScan(cudaStream_t stream, Cell* to, const Cell* from, const Lines& lines,
                     typename Scanner::State* scratch) {
  const Tiling tiling = TilingFor(lines);
  const unsigned blocks = BlocksFor(tiling.tiles, 1);
  if (tiling.stretches > 1) {
    ScanTiles<Scanner, Cell><<<blocks, kThreads, 0, stream>>>(nullptr, from, scratch, tiling);
    const Lines totals = {lines.count, tiling.stretches};
    const cudaError_t error =
        CudaScan<Scanner>(stream, scratch, scratch, totals, scratch + totals.cells());
    if (error != cudaSuccess) return error;
  }
  ScanTiles<Scanner, Cell><<<blocks, kThreads, 0, stream>>>(to, from, scratch, tiling);
  return cudaGetLastError();
}

#define WEIR_SCAN(Scanner, Cell)                                                         \
  template cudaError_t CudaScan<Scanner>(cudaStream_t, Cell*, const Cell*, const Lines&, \
                                         Scanner::State*)
WEIR_SCAN(scanner::Sum, float);
WEIR_SCAN(scanner::Sum, double);
WEIR_SCAN(scanner::Product, float);
WEIR_SCAN(scanner::Product, double);
WEIR_SCAN(scanner::Min, float);
WEIR_SCAN(scanner::Min, double);
WEIR_SCAN(scanner::Max, float);
WEIR_SCAN(scanner::Max, double);
WEIR_SCAN(scanner::IntegerSum, int64_t);
WEIR_SCAN(scanner::IntegerProduct, int64_t);
WEIR_SCAN(scanner::IntegerMin, int64_t);
WEIR_SCAN(scanner::IntegerMax, int64_t);

}  // namespace weir
