// The loops of a generated sparse kernel. NVRTC gets this as text, after the constant kArguments.
//
// The entries and the ends of rows, in order, are cut into equal tiles, so no row is too long and
// no run of empty ones either. A team of lanes takes a tile, and its rows one by one, a lane to an
// entry. A row that crosses tiles leaves a partial result in each, which a second kernel joins in
// order.

#include "kernels/sparse/zeros.h"

namespace weir {

#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < count; ++i)

constexpr int kBatch = 8;     // Dense rows that a team loads at once. No team that does is smaller.
constexpr int kLaneCols = 4;  // Columns of a product that one lane sums.

struct Arguments {
  int64_t rows, cols, entries, is_wide;
  int64_t team, tiles, tile_items;
  char* main;
  char* out;
  const char* factor;  // Of a product, and its columns.
  int64_t width;
  int64_t* joined_rows;  // For each tile, the row that ends in it and began earlier, or -1.
  char* partials;        // For each tile, that row's, and then that of the row which goes on.
  int64_t words[kArguments];

  __device__ __forceinline__ Csr CsrIn(char* block) const {
    return Csr::In(block, rows, entries, is_wide != 0);
  }
};

template <typename T>
__device__ __forceinline__ T FromBits(int64_t bits) {
  T value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

struct Team {
  __device__ __forceinline__ explicit Team(const Arguments& a)
      : size(a.team),
        lane(threadIdx.x & (size - 1)),
        mask(~0U >> (32 - size) << (threadIdx.x % 32 - lane)),
        tile((int64_t{blockIdx.x} * blockDim.x + threadIdx.x) >> (__ffs(size) - 1)) {}

  template <typename T>
  __device__ __forceinline__ T From(T value, int source) const {
    return __shfl_sync(mask, value, source, size);
  }

  // Every lane gets the result.
  template <typename R>
  __device__ __forceinline__ typename R::State Join(typename R::State state) const {
    EACH(step, 5) if ((1 << step) < size) {
      int words[sizeof state / 4];
      memcpy(words, &state, sizeof state);
      EACH(i, sizeof state / 4) words[i] = __shfl_xor_sync(mask, words[i], 1 << step);
      typename R::State other;
      memcpy(&other, words, sizeof other);
      state = R::Merge(state, other);
    }
    return state;
  }

  int size, lane;
  unsigned mask;
  int64_t tile;
};

// The first `count` lanes each have an entry of one row. The others repeat the last of them.
struct Turn {
  int64_t entry, row, col;
  int count;
};

// For each lane, row `row` of u times its own row `col` of v. The team reads each row together.
template <typename T>
__device__ __forceinline__ T Dots(const Team& team, const Turn& at, const T* u, const T* v,
                                  int64_t rank) {
  T own = 0;
  for (int first = 0; first < at.count; first += kBatch) {
    const T* rows[kBatch];
    T sums[kBatch] = {};
    EACH(j, kBatch) rows[j] = v + team.From(at.col, first + j) * rank;
    for (int64_t i = team.lane; i < rank; i += team.size) {
      const T factor = u[at.row * rank + i];
      EACH(j, kBatch) sums[j] = fma(factor, rows[j][i], sums[j]);
    }
    EACH(j, kBatch) {
      const T sum = team.Join<reducer::Dot<T>>(sums[j]);
      if (team.lane == first + j) own = sum;
    }
  }
  return own;
}

// A sink takes one row's values within a tile. It then ends the row, or keeps a partial result.

template <typename T>
struct MapSink {
  __device__ __forceinline__ void Take(const Arguments& a, const Team& team, const Turn& at,
                                       T value) {
    if (team.lane >= at.count) return;
    const Csr out = a.CsrIn(a.out);
    out.SetColumn(at.entry, at.col);
    out.Value<T>(at.entry) = value;
  }
  __device__ __forceinline__ void Seal(const Team&) {}
  __device__ __forceinline__ void Keep(const Arguments&, const Team&, int64_t) {}
  __device__ __forceinline__ void Merge(const Arguments&, const Team&, int64_t) {}
  __device__ __forceinline__ void End(const Arguments& a, const Team& team, int64_t row) {
    if (team.lane == 0) a.CsrIn(a.out).SetOffset(row + 1, a.CsrIn(a.main).Offset(row + 1));
  }
};

// With `kMultiplies`, each value is first multiplied by its column's cell of a vector.
template <typename T, typename R, bool kMultiplies>
struct ReduceSink {
  typename R::State state = R::Start();

  __device__ __forceinline__ void Take(const Arguments& a, const Team& team, const Turn& at,
                                       T value) {
    if constexpr (kMultiplies) value *= reinterpret_cast<const T*>(a.factor)[at.col];
    if (team.lane < at.count) R::Add(state, value, at.col);
  }
  __device__ __forceinline__ void Seal(const Team& team) { state = team.Join<R>(R::Seal(state)); }
  __device__ __forceinline__ void Keep(const Arguments& a, const Team& team, int64_t slot) {
    if (team.lane == 0) reinterpret_cast<typename R::State*>(a.partials)[slot] = state;
  }
  __device__ __forceinline__ void Merge(const Arguments& a, const Team&, int64_t slot) {
    state = R::Merge(state, reinterpret_cast<const typename R::State*>(a.partials)[slot]);
  }
  __device__ __forceinline__ void End(const Arguments& a, const Team& team, int64_t row) {
    if (team.lane == 0)
      reinterpret_cast<typename R::Result*>(a.out)[row] =
          FinishRow<R>(state, a.CsrIn(a.main), row, a.cols);
  }
};

// The grid's second side goes across the columns.
template <typename T>
struct ProductSink {
  T sums[kLaneCols] = {};

  // Calls `body(sum, column)` for each of the lane's columns.
  template <typename Body>
  __device__ __forceinline__ void EachColumn(const Arguments& a, const Team& team, Body body) {
    EACH(i, kLaneCols) {
      const int64_t col = (int64_t{blockIdx.y} * kLaneCols + i) * team.size + team.lane;
      if (col < a.width) body(sums[i], col);
    }
  }
  __device__ __forceinline__ void Take(const Arguments& a, const Team& team, const Turn& at,
                                       T value) {
    for (int first = 0; first < at.count; first += kBatch) {
      const T* rows[kBatch];
      T values[kBatch];
      EACH(j, kBatch)
      rows[j] = reinterpret_cast<const T*>(a.factor) + team.From(at.col, first + j) * a.width;
      EACH(j, kBatch) values[j] = team.From(value, first + j);
      EachColumn(a, team, [&](T& sum, int64_t col) {
        T cells[kBatch];
        EACH(j, kBatch) cells[j] = rows[j][col];
        EACH(j, kBatch) if (first + j < at.count) sum = fma(values[j], cells[j], sum);
      });
    }
  }
  __device__ __forceinline__ void Seal(const Team&) {}
  __device__ __forceinline__ void Write(const Arguments& a, const Team& team, char* to,
                                        int64_t row) {
    EachColumn(a, team,
               [&](T sum, int64_t col) { reinterpret_cast<T*>(to)[row * a.width + col] = sum; });
  }
  __device__ __forceinline__ void Keep(const Arguments& a, const Team& team, int64_t slot) {
    Write(a, team, a.partials, slot);
  }
  __device__ __forceinline__ void Merge(const Arguments& a, const Team& team, int64_t slot) {
    EachColumn(a, team, [&](T& sum, int64_t col) {
      sum += reinterpret_cast<const T*>(a.partials)[slot * a.width + col];
    });
  }
  __device__ __forceinline__ void End(const Arguments& a, const Team& team, int64_t row) {
    Write(a, team, a.out, row);
  }
};

template <typename Sink, typename ValueAt>
__device__ __forceinline__ void VisitTile(const Arguments& a, ValueAt value_at) {
  const Team team(a);
  if (team.tile >= a.tiles) return;
  const Csr main = a.CsrIn(a.main);
  const int64_t begin = team.tile * a.tile_items;
  const int64_t end = scalar::Minimum(begin + a.tile_items, a.rows + a.entries);
  int64_t row = FirstWhere(0, a.rows, [&](int64_t r) { return main.Offset(r + 1) + r >= begin; });
  int64_t entry = begin - row;
  int64_t joined_row = -1;
  for (bool began_here = entry == main.Offset(row); row + entry < end; began_here = true, ++row) {
    const int64_t row_end = main.Offset(row + 1);
    const int64_t stop = scalar::Minimum(row_end, end - row);
    Sink sink;
    for (; entry < stop; entry += team.size) {
      const int64_t own = scalar::Minimum(entry + team.lane, stop - 1);
      const Turn at = {own, row, main.Column(own),
                       static_cast<int>(scalar::Minimum<int64_t>(stop - entry, team.size))};
      sink.Take(a, team, at, value_at(team, at));
    }
    entry = stop;
    sink.Seal(team);
    const bool ends_here = row_end + row < end;
    if (began_here && ends_here) {
      sink.End(a, team, row);
    } else {
      sink.Keep(a, team, 2 * team.tile + (ends_here ? 0 : 1));
      if (ends_here) joined_row = row;
    }
  }
  if (team.lane == 0 && blockIdx.y == 0) a.joined_rows[team.tile] = joined_row;
}

template <typename Sink>
__device__ __forceinline__ void JoinTile(const Arguments& a) {
  const Team team(a);
  const int64_t row = team.tile < a.tiles ? a.joined_rows[team.tile] : -1;
  if (row < 0) return;
  Sink sink;
  for (int64_t tile = (a.CsrIn(a.main).Offset(row) + row) / a.tile_items; tile < team.tile; ++tile)
    sink.Merge(a, team, 2 * tile + 1);
  sink.Merge(a, team, 2 * team.tile);
  sink.End(a, team, row);
}

}  // namespace weir
