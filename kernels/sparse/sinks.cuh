// What a generated sparse kernel does with its values. NVRTC gets this as text, after the constant
// kArguments.
//
// A sink has one row's result within a tile. It ends the row, or keeps a partial result in a slot.

#include "kernels/sparse/zeros.h"

namespace weir {

#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < count; ++i)

constexpr int kWarp = 32;
constexpr int kSteps = 4;  // Loads of dense rows that a lane has in flight.

struct Arguments {
  int64_t rows, cols, entries, is_wide;
  int64_t tiles, tile_items;
  char* main;
  char* out;
  const char* factor;  // Of a product, with its columns, and whether it can be read in packs.
  int64_t width, is_packed;
  int64_t* first_rows;   // For each tile, unless it is null and the tiles search for themselves.
  int64_t* joined_rows;  // For each tile, the row that ends in it and began earlier, or -1.
  char* partials;        // For each tile, that row's slot, and then that of the row which goes on.
  int64_t words[kArguments];

  __device__ __forceinline__ Csr CsrIn(char* block) const {
    return Csr::In(block, rows, entries, is_wide != 0);
  }
};

struct Entry {
  int64_t index, row, col;
};

template <typename T>
__device__ __forceinline__ T FromBits(int64_t bits) {
  T value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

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

template <typename T, int kSize>
struct alignas(sizeof(T) * kSize) Pack {
  T cells[kSize];
};

// A warp reads dense rows in groups of lanes, each group a row of its own.
struct Groups {
  __device__ __forceinline__ explicit Groups(int64_t packs)
      : shift(packs > 1 ? 32 - __clz(static_cast<int>(scalar::Minimum<int64_t>(packs, kWarp)) - 1)
                        : 0),
        size(1 << shift),
        count(kWarp >> shift),
        own(Lane() >> shift),
        lane(Lane() & (size - 1)) {}

  int shift, size, count, own, lane;
};

template <typename T, int kPack>
__device__ __forceinline__ T DotsInPacks(const Entry& at, int count, const T* u, const T* v,
                                         int64_t packs) {
  using Cells = Pack<T, kPack>;
  const Groups groups(packs);
  const Cells* const left = reinterpret_cast<const Cells*>(u) + at.row * packs;
  const Cells* const right = reinterpret_cast<const Cells*>(v);
  T own = 0;
  for (int first = 0; first < count; first += kSteps * groups.count) {
    int64_t starts[kSteps];
    T sums[kSteps] = {};
    EACH(j, kSteps) starts[j] = FromLane(at.col * packs, first + j * groups.count + groups.own);
    for (int64_t i = groups.lane; i < packs; i += groups.size) {
      const Cells a = left[i];
      Cells b[kSteps];
      EACH(j, kSteps) b[j] = right[starts[j] + i];
      EACH(j, kSteps) EACH(c, kPack) sums[j] = fma(a.cells[c], b[j].cells[c], sums[j]);
    }
    EACH(j, kSteps) {
      const int group = Lane() - first - j * groups.count;
      const T sum =
          FromLane(JoinLanes<reducer::Dot<T>>(sums[j], 1, groups.size), group << groups.shift);
      if (group >= 0 && group < groups.count) own = sum;
    }
  }
  return own;
}

// For each of the first `count` lanes, whose entries are in one row: that row of u times its own of
// v.
template <typename T>
__device__ __forceinline__ T Dots(const Entry& at, int count, const T* u, const T* v,
                                  int64_t rank) {
  constexpr int kPack = 16 / sizeof(T);
  const bool is_packed =
      (reinterpret_cast<int64_t>(u) | reinterpret_cast<int64_t>(v) | rank * sizeof(T)) % 16 == 0;
  return is_packed ? DotsInPacks<T, kPack>(at, count, u, v, rank / kPack)
                   : DotsInPacks<T, 1>(at, count, u, v, rank);
}

template <typename T>
struct MapSink {
  using Cell = T;
  static constexpr bool kReduces = false;

  static __device__ __forceinline__ T Accept(const Arguments& a, const Entry& at, T value) {
    const Csr out = a.CsrIn(a.out);
    out.SetColumn(at.index, at.col);
    return out.Value<T>(at.index) = value;
  }
  __device__ __forceinline__ void Take(const Arguments& a, const Entry& at, int count, T value) {
    if (Lane() < count) Accept(a, at, value);
  }
  __device__ __forceinline__ void Seal(const Arguments&) {}
  __device__ __forceinline__ void Keep(const Arguments&, int64_t, bool) {}
  __device__ __forceinline__ void Merge(const Arguments&, int64_t) {}
  __device__ __forceinline__ void End(const Arguments& a, int64_t row, bool leads) {
    if (leads) a.CsrIn(a.out).SetOffset(row + 1, a.CsrIn(a.main).Offset(row + 1));
  }
};

// With `kMultiplies`, each value is first multiplied by its column's cell of a vector.
template <typename T, typename R, bool kMultiplies>
struct ReduceSink {
  using Cell = T;
  using Reducer = R;
  static constexpr bool kReduces = true;

  typename R::State state = R::Start();

  static __device__ __forceinline__ T Accept(const Arguments& a, const Entry& at, T value) {
    return kMultiplies ? value * __ldg(reinterpret_cast<const T*>(a.factor) + at.col) : value;
  }
  __device__ __forceinline__ void Take(const Arguments& a, const Entry& at, int count, T value) {
    if (Lane() < count) R::Add(state, Accept(a, at, value), at.col);
  }
  __device__ __forceinline__ void Seal(const Arguments&) { state = JoinLanes<R>(R::Seal(state)); }
  __device__ __forceinline__ void Keep(const Arguments& a, int64_t slot, bool leads) {
    if (leads) reinterpret_cast<typename R::State*>(a.partials)[slot] = state;
  }
  __device__ __forceinline__ void Merge(const Arguments& a, int64_t slot) {
    state = R::Merge(state, reinterpret_cast<const typename R::State*>(a.partials)[slot]);
  }
  __device__ __forceinline__ void End(const Arguments& a, int64_t row, bool leads) {
    if (!leads) return;
    auto& result = reinterpret_cast<typename R::Result*>(a.out)[row];
    result =
        kMultiplies ? R::Finish(state, a.cols) : FinishRow<R>(state, a.CsrIn(a.main), row, a.cols);
  }
};

// A lane sums one pack of columns. The grid's second side goes across any more than a warp has.
template <typename T>
struct ProductSink {
  static constexpr bool kReduces = false;  // With one state for a row.
  static constexpr int kPack = 16 / sizeof(T);

  T sums[kPack] = {};

  static __device__ __forceinline__ int64_t Packs(const Arguments& a) {
    return a.is_packed ? a.width / kPack : a.width;
  }

  template <int kSize>
  __device__ __forceinline__ void TakePacks(const Arguments& a, const Entry& at, int count,
                                            T value) {
    const int64_t packs = Packs(a);
    const Groups groups(packs);
    const auto* const column =
        reinterpret_cast<const Pack<T, kSize>*>(a.factor) +
        scalar::Minimum(int64_t{blockIdx.y} * kWarp + groups.lane, packs - 1);
    for (int first = groups.own; first - groups.own < count; first += kSteps * groups.count) {
      Pack<T, kSize> factors[kSteps];
      EACH(j, kSteps) factors[j] = column[FromLane(at.col * packs, first + j * groups.count)];
      EACH(j, kSteps) {
        const T weight = FromLane(value, first + j * groups.count);
        EACH(c, kSize)
        if (first + j * groups.count < count) sums[c] = fma(weight, factors[j].cells[c], sums[c]);
      }
    }
  }
  __device__ __forceinline__ void Take(const Arguments& a, const Entry& at, int count, T value) {
    a.is_packed ? TakePacks<kPack>(a, at, count, value) : TakePacks<1>(a, at, count, value);
  }
  __device__ __forceinline__ void Seal(const Arguments& a) {
    EACH(c, kPack) sums[c] = JoinLanes<reducer::Dot<T>>(sums[c], Groups(Packs(a)).size);
  }

  // Calls `body(sum, cell)` for each of the lane's cells in a row of `matrix`.
  template <typename Body>
  __device__ __forceinline__ void EachCell(const Arguments& a, char* matrix, int64_t row,
                                           Body body) {
    const int size = a.is_packed ? kPack : 1;
    const int64_t first = (int64_t{blockIdx.y} * kWarp + Lane()) * size;
    EACH(c, kPack)
    if (c < size && first < a.width)
      body(sums[c], reinterpret_cast<T*>(matrix)[row * a.width + first + c]);
  }
  __device__ __forceinline__ void Keep(const Arguments& a, int64_t slot, bool) {
    EachCell(a, a.partials, slot, [](T sum, T& cell) { cell = sum; });
  }
  __device__ __forceinline__ void Merge(const Arguments& a, int64_t slot) {
    EachCell(a, a.partials, slot, [](T& sum, T cell) { sum += cell; });
  }
  __device__ __forceinline__ void End(const Arguments& a, int64_t row, bool) {
    EachCell(a, a.out, row, [](T sum, T& cell) { cell = sum; });
  }
};

}  // namespace weir
