// The loops of a generated sparse kernel. NVRTC gets this as text, after the constants kBlock and
// kLoads.
//
// The entries and the ends of rows, in order, are cut into equal tiles. So no row is too long, and
// no run of empty ones either. A row that crosses tiles leaves a partial result in each, which a
// last kernel joins in a fixed order.

#include "kernels/await.cuh"
#include "kernels/sparse/dots.cuh"
#include "kernels/sparse/sinks.cuh"

namespace weir {

__device__ __forceinline__ int64_t ThreadIndex() {
  return int64_t{blockIdx.x} * kBlock + threadIdx.x;
}

__device__ __forceinline__ int64_t WarpIndex() { return ThreadIndex() / kWarp; }

// The first row that ends in `tile` or later, which a whole warp must ask for.
__device__ __forceinline__ int64_t FirstRow(const Arguments& a, int64_t tile) {
  if (tile == a.tiles) return a.rows;
  if (a.first_rows != nullptr) return a.first_rows[tile];
  const Csr main = a.CsrIn(a.main);
  const int64_t begin = tile * a.tile_items;
  int64_t row = scalar::Maximum<int64_t>(begin - a.entries, 0);
  // Each lane tries a 32nd of those that may be it.
  for (int64_t last = scalar::Minimum(begin, a.rows - 1); row < last;) {
    const int64_t step = (last - row) / kWarp + 1;
    const int64_t tried = scalar::Minimum(row + (Lane() + 1) * step - 1, last);
    row += step * __popc(__ballot_sync(~0U, main.Offset(tried + 1) + tried < begin));
    last = scalar::Minimum(last, row + step - 1);
  }
  return row;
}

// Fills `first_rows`, a thread to a tile. Guessing that rows are equally long takes a few loads,
// and halving after those bounds their number if they are not.
__device__ __forceinline__ void ListFirstRows(const Arguments& a) {
  constexpr int kGuesses = 6;
  if (ThreadIndex() >= a.tiles) return;
  const Csr main = a.CsrIn(a.main);
  const int64_t item = ThreadIndex() * a.tile_items;
  // The rows from `top` up to `bottom` have the items from `begin` up to `end`.
  int64_t top = 0, bottom = a.rows, begin = 0, end = a.rows + a.entries;
  for (int round = 0; bottom - top > 1; ++round) {
    const float share = round >= kGuesses
                            ? 0.5F
                            : static_cast<float>(item - begin) / static_cast<float>(end - begin);
    const int64_t row = scalar::Minimum(
        top + static_cast<int64_t>(share * static_cast<float>(bottom - top)), bottom - 1);
    const int64_t row_begin = main.Offset(row) + row;
    const int64_t row_end = main.Offset(row + 1) + row + 1;
    if (item < row_begin) {
      bottom = row;
      end = row_begin;
    } else if (item >= row_end) {
      top = row + 1;
      begin = row_end;
    } else {
      top = bottom = row;
    }
  }
  a.first_rows[ThreadIndex()] = top;
}

struct Tile {
  __device__ __forceinline__ Tile(const Arguments& a, int64_t index, int64_t row)
      : index(index),
        row(row),
        entry(index * a.tile_items - row),
        end(scalar::Minimum((index + 1) * a.tile_items, a.rows + a.entries)) {}

  // For a row that has entries, or its end, in this tile.
  template <typename Sink>
  __device__ __forceinline__ void Leave(const Arguments& a, Sink& sink, int64_t own, bool began,
                                        bool ends, bool leads) const {
    if (began && ends) {
      sink.End(a, own, leads);
    } else {
      sink.Keep(a, 2 * index + (ends ? 0 : 1), leads);
    }
    if (own == row && leads && blockIdx.y == 0) a.joined_rows[index] = !began && ends ? own : -1;
  }

  int64_t index;
  int64_t row, entry;  // The first of each.
  int64_t end;         // Counting both entries and rows.
};

// A warp takes a tile's rows one by one, a lane to an entry. For sinks that have `Take`.
template <typename Sink, typename ValueAt>
__device__ __forceinline__ void VisitRows(const Arguments& a, ValueAt value_at) {
  if (WarpIndex() >= a.tiles) return;
  const Csr main = a.CsrIn(a.main);
  const Tile tile(a, WarpIndex(), FirstRow(a, WarpIndex()));
  for (int64_t row = tile.row, entry = tile.entry; row + entry < tile.end; ++row) {
    const int64_t row_end = main.Offset(row + 1);
    const int64_t stop = scalar::Minimum(row_end, tile.end - row);
    Sink sink;
    for (; entry < stop; entry += kWarp) {
      const int count = static_cast<int>(scalar::Minimum<int64_t>(stop - entry, kWarp));
      const int64_t own = entry + min(Lane(), count - 1);
      const Entry at = {own, row, main.Column(own)};
      sink.Take(a, at, count, value_at(a, at, count));
    }
    entry = stop;
    sink.Seal();
    tile.Leave(a, sink, row, main.Offset(row) >= tile.entry, row_end + row < tile.end,
               Lane() < Sink::kLanes);
  }
}

// A block takes a tile of kLoads items for each thread. It reads all the entries side by side, and
// hands their values through shared memory to a group of lanes for each row. With `kByWarps`, a
// warp computes its values together, and lanes past the tile's end repeat its last entry.
template <typename Sink, bool kNeedsRows, bool kByWarps, typename ValueAt>
__device__ __forceinline__ void VisitStaged(const Arguments& a, ValueAt value_at) {
  __shared__ typename Sink::Cell staged[kLoads * kBlock];
  const Csr main = a.CsrIn(a.main);
  const Tile tile(a, blockIdx.x, FirstRow(a, blockIdx.x));
  const int ends = static_cast<int>(FirstRow(a, tile.index + 1) - tile.row);
  const int count = static_cast<int>(tile.end - tile.row - tile.entry) - ends;
  const int thread = threadIdx.x;
  const auto has = [&](int load) { return load * kBlock + thread < count; };
  const auto in_warp = [&](int load) {
    return min(count - load * kBlock - thread + Lane(), kWarp);
  };
  const auto computes = [&](int load) { return kByWarps ? in_warp(load) > 0 : has(load); };
  const auto ahead = [&](int load) {
    return kByWarps ? min(load * kBlock, count - 1 - thread) : load * kBlock;
  };

  // Rows and entries are counted from the tile's first. Row `ends` goes on past the tile, and row 0
  // may have begun before it.
  const auto start_of = [&](int row) {
    const int64_t entry = main.Offset(tile.row + min(row, ends)) - tile.entry;
    return static_cast<int>(a.is_wide != 0 ? scalar::Maximum<int64_t>(entry, -1) : entry);
  };
  // The groups are the largest that take all the rows at once, if single lanes can.
  const int shift = min(max(__clz(ends) - __clz(kBlock - 1), 0), 5);
  const int lane = thread & ((1 << shift) - 1);
  int row = thread >> shift;
  int from = start_of(row);
  int next = start_of(row + 1);

  const int64_t first = tile.entry + thread;
  Entry at[kLoads];
  EACH(i, kLoads) if (computes(i)) at[i] = {first + ahead(i), 0, main.Column(first + ahead(i))};
  if constexpr (kNeedsRows) {
    __shared__ short owners[kLoads * kBlock];
    for (int own = row; own <= ends; own += kBlock >> shift) {
      const int stop = own < ends ? start_of(own + 1) : count;
#pragma unroll 1
      for (int i = max(start_of(own), 0) + lane; i < stop; i += 1 << shift) owners[i] = own;
    }
    __syncthreads();
    EACH(i, kLoads) if (computes(i)) at[i].row = tile.row + owners[thread + ahead(i)];
  }
  // Left undefined, they would cost registers that a short program cannot spare.
  decltype(value_at(a, at[0], 0)) values[kLoads] = {};
  typename Sink::Cell cells[kLoads] = {};
  EACH(i, kLoads) if (computes(i)) values[i] = value_at(a, at[i], in_warp(i));
  EACH(i, kLoads) if (has(i)) cells[i] = Sink::Accept(a, at[i], values[i]);
  if constexpr (Sink::kHasOneState) {
    EACH(i, kLoads) if (has(i)) staged[i * kBlock + thread] = cells[i];
    __syncthreads();
  }

  for (;;) {
    Sink sink;
    if constexpr (Sink::kHasOneState) {
      using R = typename Sink::Reducer;
      const int stop = row < ends ? next : row == ends ? count : 0;
#pragma unroll 1
      for (int i = max(from, 0) + lane; i < stop; i += 1 << shift)
        R::Add(sink.state, staged[i], main.Column(tile.entry + i));
      sink.state = JoinLanes<R>(R::Seal(sink.state), 1, 1 << shift);
    }
    if (row < ends || (row == ends && from < count))
      tile.Leave(a, sink, tile.row + row, from >= 0, row < ends, lane == 0);
    row += kBlock >> shift;
    if (__all_sync(~0U, row > ends)) return;
    from = start_of(row);
    next = start_of(row + 1);
  }
}

// Calls `visit` with arguments whose index width the compiler knows.
template <typename Visit>
__device__ __forceinline__ void WithIndexWidth(const Arguments& a, Visit visit) {
  Arguments known = a;
  if (a.is_wide != 0) {
    known.is_wide = 1;
    visit(known);
  } else {
    known.is_wide = 0;
    visit(known);
  }
}

// A tile takes as many threads as its sink has lanes.
template <typename Sink>
__device__ __forceinline__ void JoinTile(const Arguments& a) {
  const int64_t own = ThreadIndex() / Sink::kLanes;
  const int64_t row = own < a.tiles ? a.joined_rows[own] : -1;
  int64_t first = row < 0 ? own : (a.CsrIn(a.main).Offset(row) + row) / a.tile_items;
  Sink sink;
  if constexpr (Sink::kHasOneState) {
    // The whole warp joins the parts of a row that has many.
    for (unsigned left = __ballot_sync(~0U, own - first > kWarp); left != 0; left &= left - 1) {
      const int owner = __ffs(left) - 1;
      const int64_t stop = FromLane(own, owner);
      Sink parts;
      for (int64_t tile = FromLane(first, owner) + Lane(); tile < stop; tile += kWarp)
        parts.Merge(a, 2 * tile + 1);
      parts.state = JoinLanes<typename Sink::Reducer>(parts.state);
      if (Lane() != owner) continue;
      sink = parts;
      first = own;
    }
  }
  if (row < 0) return;
  for (int64_t tile = first; tile < own; ++tile) sink.Merge(a, 2 * tile + 1);
  sink.Merge(a, 2 * own);
  sink.End(a, row, true);
}

}  // namespace weir
