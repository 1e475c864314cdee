// The loops of a generated sparse kernel. NVRTC gets this as text, after the constant kBlock.
//
// The entries and the ends of rows, in order, are cut into equal tiles, one for each warp. So no
// row is too long, and no run of empty ones either. A row that crosses tiles leaves a partial
// result in each, which a second kernel joins in order.

#include "kernels/sparse/sinks.cuh"

namespace weir {

__device__ __forceinline__ int64_t TileIndex() {
  return (int64_t{blockIdx.x} * kBlock + threadIdx.x) / kWarp;
}

struct Tile {
  __device__ __forceinline__ Tile(const Arguments& a, const Csr& main) {
    const int64_t begin = TileIndex() * a.tile_items;
    end = scalar::Minimum(begin + a.tile_items, a.rows + a.entries);
    // The first row that ends at `begin` or later. Each lane tries a 32nd of those that may be it.
    row = scalar::Maximum<int64_t>(begin - a.entries, 0);
    for (int64_t last = scalar::Minimum(begin, a.rows - 1); row < last;) {
      const int64_t step = (last - row) / kWarp + 1;
      const int64_t tried = scalar::Minimum(row + (Lane() + 1) * step - 1, last);
      row += step * __popc(__ballot_sync(~0U, main.Offset(tried + 1) + tried < begin));
      last = scalar::Minimum(last, row + step - 1);
    }
    entry = begin - row;
  }

  // For a row that has entries, or its end, in this tile.
  template <typename Sink>
  __device__ __forceinline__ void Leave(const Arguments& a, Sink& sink, int64_t own,
                                        int64_t own_begin, int64_t own_end, bool leads) const {
    const bool began = own_begin >= entry;
    const bool ends = own_end + own < end;
    if (began && ends) {
      sink.End(a, own, leads);
    } else {
      sink.Keep(a, 2 * TileIndex() + (ends ? 0 : 1), leads);
    }
    if (own == row && leads && blockIdx.y == 0)
      a.joined_rows[TileIndex()] = !began && ends ? own : -1;
  }

  int64_t row, entry;  // The first of each.
  int64_t end;         // Counting both entries and rows.
};

// The warp takes its rows one by one, a lane to an entry. For kernels that read dense rows.
template <typename Sink, typename ValueAt>
__device__ __forceinline__ void VisitRows(const Arguments& a, ValueAt value_at) {
  const Csr main = a.CsrIn(a.main);
  const Tile tile(a, main);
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
    sink.Seal(a);
    tile.Leave(a, sink, row, main.Offset(row), row_end, Lane() == 0);
  }
}

// Adds to each lane's state its own run of staged values, the first of which is entry `chunk`.
template <typename R, typename T>
__device__ __forceinline__ void ReduceRuns(typename R::State& state, const T* staged, int low,
                                           int high, const Csr& main, int64_t chunk) {
  constexpr int kLongestAlone = 16;
  const auto reduced = [&](int from, int to, int step) {
    typename R::State run = R::Start();
#pragma unroll 1
    for (int i = from; i < to; i += step) R::Add(run, staged[i], main.Column(chunk + i));
    return R::Seal(run);
  };
  if (high - low <= kLongestAlone) state = R::Merge(state, reduced(low, high, 1));
  for (unsigned left = __ballot_sync(~0U, high - low > kLongestAlone); left != 0;
       left &= left - 1) {
    const int owner = __ffs(left) - 1;
    const auto run =
        JoinLanes<R>(reduced(FromLane(low, owner) + Lane(), FromLane(high, owner), kWarp));
    if (Lane() == owner) state = R::Merge(state, run);
  }
}

constexpr int kShort = 8;

template <typename Sink, typename ValueAt>
__device__ __forceinline__ void TakeShortRow(const Arguments& a, const Csr& main, Sink& sink,
                                             int64_t row, int64_t first, int count,
                                             ValueAt value_at) {
  int64_t cols[kShort] = {};
  typename Sink::Cell values[kShort] = {};
  EACH(i, kShort) if (i < count) cols[i] = main.Column(first + i);
  EACH(i, kShort)
  if (i < count)
    values[i] =
        Sink::Accept(a, {first + i, row, cols[i]}, value_at(a, {first + i, row, cols[i]}, 0));
  if constexpr (Sink::kReduces) {
    EACH(i, kShort) if (i < count) Sink::Reducer::Add(sink.state, values[i], cols[i]);
    sink.state = Sink::Reducer::Seal(sink.state);
  }
}

// The warp takes 32 rows at a time, a lane to a row. Unless all are short, their entries are read
// side by side, many at once, and handed over through shared memory.
template <typename Sink, bool kNeedsRows, typename ValueAt>
__device__ __forceinline__ void VisitStaged(const Arguments& a, ValueAt value_at) {
  constexpr int kLoads = 4;
  constexpr int kChunk = kLoads * kWarp;
  __shared__ typename Sink::Cell all_staged[kBlock / kWarp][kChunk];
  auto* const staged = all_staged[threadIdx.x / kWarp];
  const Csr main = a.CsrIn(a.main);
  const Tile tile(a, main);
  for (int64_t top = tile.row, entry = tile.entry; top + entry < tile.end; top += kWarp) {
    const int64_t row = top + Lane();
    const int64_t row_begin = main.Offset(scalar::Minimum(row, a.rows));
    const int64_t row_end = main.Offset(scalar::Minimum(row + 1, a.rows));
    const bool has_row = scalar::Maximum(row_begin, entry) + row < tile.end;
    // Counted from `entry`.
    const int from =
        has_row ? static_cast<int>(scalar::Maximum<int64_t>(row_begin - entry, 0)) : a.tile_items;
    const int stop =
        has_row ? static_cast<int>(scalar::Minimum(row_end, tile.end - row) - entry) : a.tile_items;
    const int total = FromLane(stop, __popc(__ballot_sync(~0U, has_row)) - 1);
    Sink sink;
    const bool are_short = __all_sync(~0U, stop - from <= kShort);
    if (are_short) TakeShortRow(a, main, sink, row, entry + from, stop - from, value_at);
    for (int done = 0; !are_short && done < total; done += kChunk) {
      const int count = min(total - done, kChunk);
      Entry at[kLoads];
      typename Sink::Cell values[kLoads];
      EACH(i, kLoads) {
        const int own = done + min(i * kWarp + Lane(), count - 1);
        int owner = 0;
        if (kNeedsRows)
          EACH(bit, 5) owner += FromLane(stop, owner + (15 >> bit)) <= own ? 16 >> bit : 0;
        at[i] = {entry + own, top + owner, main.Column(entry + own)};
      }
      EACH(i, kLoads) values[i] = value_at(a, at[i], 0);
      EACH(i, kLoads) values[i] = Sink::Accept(a, at[i], values[i]);
      if constexpr (Sink::kReduces) {
        EACH(i, kLoads) staged[i * kWarp + Lane()] = values[i];
        __syncwarp();
        ReduceRuns<typename Sink::Reducer>(sink.state, staged, max(from - done, 0),
                                           min(stop - done, count), main, entry + done);
        __syncwarp();
      }
    }
    entry += total;
    if (has_row) tile.Leave(a, sink, row, row_begin, row_end, true);
  }
}

// Calls `visit` with arguments whose index width the compiler knows.
template <typename Visit>
__device__ __forceinline__ void ForTile(const Arguments& a, Visit visit) {
  if (TileIndex() >= a.tiles) return;
  Arguments known = a;
  if (a.is_wide != 0) {
    known.is_wide = 1;
    visit(known);
  } else {
    known.is_wide = 0;
    visit(known);
  }
}

// A tile takes a thread or, for a product with several columns, a warp.
template <typename Sink>
__device__ __forceinline__ void JoinTile(const Arguments& a) {
  const int64_t own = a.width > 1 ? TileIndex() : int64_t{blockIdx.x} * kBlock + threadIdx.x;
  const int64_t row = own < a.tiles ? a.joined_rows[own] : -1;
  if (row < 0) return;
  Sink sink;
  for (int64_t tile = (a.CsrIn(a.main).Offset(row) + row) / a.tile_items; tile < own; ++tile)
    sink.Merge(a, 2 * tile + 1);
  sink.Merge(a, 2 * own);
  sink.End(a, row, true);
}

}  // namespace weir
