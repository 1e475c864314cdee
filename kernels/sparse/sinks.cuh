// What a generated sparse kernel does with its values. NVRTC gets this as text, after the constant
// kArguments.
//
// A sink has one row's result within a tile. It ends the row, or keeps a partial result in a slot.
// `kLanes` neighbouring lanes each have a part of that result.

#include "kernels/sparse/lanes.cuh"
#include "kernels/sparse/zeros.h"

namespace weir {

struct Arguments {
  int64_t rows, cols, entries, is_wide;
  int64_t tiles, tile_items;
  char* main;
  char* out;
  const char* factor;  // Of a product, with its columns.
  int64_t width;
  int64_t* first_rows;   // For each tile, unless it is null and the tiles search for themselves.
  int64_t* joined_rows;  // For each tile, the row that ends in it and began earlier, or -1.
  char* partials;        // For each tile, that row's slot, and then that of the row which goes on.
  int64_t first_col;     // Of those that this launch computes.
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

template <typename T>
struct MapSink {
  using Cell = T;
  static constexpr bool kHasOneState = false;
  static constexpr int kLanes = 1;

  static __device__ __forceinline__ T Accept(const Arguments& a, const Entry& at, T value) {
    const Csr out = a.CsrIn(a.out);
    out.SetColumn(at.index, at.col);
    return out.Value<T>(at.index) = value;
  }
  __device__ __forceinline__ void Take(const Arguments& a, const Entry& at, int count, T value) {
    if (Lane() < count) Accept(a, at, value);
  }
  __device__ __forceinline__ void Seal() {}
  __device__ __forceinline__ void Keep(const Arguments&, int64_t, bool) {}
  __device__ __forceinline__ void Merge(const Arguments&, int64_t) {}
  __device__ __forceinline__ void End(const Arguments& a, int64_t row, bool leads) {
    if (leads) a.CsrIn(a.out).SetOffset(row + 1, a.CsrIn(a.main).Offset(row + 1));
  }
};

// What the sinks share that have one state of the reducer R for a row.
template <typename R>
struct StateSink {
  using Reducer = R;
  static constexpr bool kHasOneState = true;
  static constexpr int kLanes = 1;

  typename R::State state = R::Start();

  __device__ __forceinline__ void Keep(const Arguments& a, int64_t slot, bool leads) {
    if (leads) reinterpret_cast<typename R::State*>(a.partials)[slot] = state;
  }
  __device__ __forceinline__ void Merge(const Arguments& a, int64_t slot) {
    state = R::Merge(state, reinterpret_cast<const typename R::State*>(a.partials)[slot]);
  }
};

// With `kMultiplies`, each value is first multiplied by its column's cell of a vector.
template <typename T, typename R, bool kMultiplies, bool kGivesStates>
struct ReduceSink : StateSink<R> {
  using Cell = T;
  using StateSink<R>::state;

  static __device__ __forceinline__ T Accept(const Arguments& a, const Entry& at, T value) {
    return kMultiplies ? value * __ldg(reinterpret_cast<const T*>(a.factor) + at.col) : value;
  }
  __device__ __forceinline__ void End(const Arguments& a, int64_t row, bool leads) {
    if (!leads) return;
    reducer::Deliver<R>(a.out, row,
                        kMultiplies ? state : WithZeros<R>(state, a.CsrIn(a.main), row, a.cols),
                        kGivesStates ? 0 : a.cols);
  }
};

// For a factor of at most `kWidth` columns, so few that a lane multiplies a whole row of it.
template <typename T, int kWidth, bool kIsAligned>
struct NarrowProductSink : StateSink<PackSum<T, kWidth>> {
  using Cell = Pack<T, kWidth>;

  static __device__ __forceinline__ Cell Accept(const Arguments& a, const Entry& at, T value) {
    Cell terms = ReadPack<kIsAligned, T, kWidth>(
        reinterpret_cast<const T*>(a.factor) + at.col * a.width, a.width);
    EACH(c, kWidth) terms.cells[c] *= value;
    return terms;
  }
  __device__ __forceinline__ void End(const Arguments& a, int64_t row, bool leads) {
    if (leads) WritePack(reinterpret_cast<T*>(a.out) + row * a.width, this->state, a.width);
  }
};

// Each group of lanes reads a row of the factor, a lane to a pack. The grid's second side goes
// across any more packs than a warp has.
template <typename T, int kGroupLanes, bool kIsAligned>
struct WideProductSink {
  static constexpr bool kHasOneState = false;
  static constexpr int kLanes = kGroupLanes;
  static constexpr int kGroups = kWarp / kLanes;
  static constexpr int kEntries = kLanes < kSteps ? kLanes : kSteps;  // Of a group, at once.

  Pack<T> sums = {};

  static __device__ __forceinline__ int64_t Col(const Arguments& a) {
    return a.first_col + (blockIdx.y * kWarp + Lane() % kLanes) * kPackCells<T>;
  }
  __device__ __forceinline__ void Take(const Arguments& a, const Entry& at, int count, T value) {
    const int64_t col = Col(a) < a.width ? Col(a) : 0;
    const T* const cells = reinterpret_cast<const T*>(a.factor) + col;
    for (int first = 0; first < count; first += kEntries * kGroups) {
      const auto owner = [&](int j) { return first + j * kGroups + Lane() / kLanes; };
      Pack<T> factors[kEntries];
      EACH(j, kEntries)
      factors[j] =
          ReadPack<kIsAligned>(cells + FromLane(at.col * a.width, owner(j)), a.width - col);
      EACH(j, kEntries) {
        const T weight = FromLane(value, owner(j));
        EACH(c, kPackCells<T>)
        if (owner(j) < count) sums.cells[c] = fma(weight, factors[j].cells[c], sums.cells[c]);
      }
    }
  }
  __device__ __forceinline__ void Seal() { sums = JoinLanes<PackSum<T>>(sums, kLanes); }
  __device__ __forceinline__ void Keep(const Arguments& a, int64_t slot, bool leads) {
    if (leads) WritePack(CellsIn(a, a.partials, slot), sums, a.width - Col(a));
  }
  __device__ __forceinline__ void Merge(const Arguments& a, int64_t slot) {
    sums = PackSum<T>::Merge(sums, ReadPack<false>(CellsIn(a, a.partials, slot), a.width - Col(a)));
  }
  __device__ __forceinline__ void End(const Arguments& a, int64_t row, bool leads) {
    if (leads) WritePack(CellsIn(a, a.out, row), sums, a.width - Col(a));
  }

 private:
  static __device__ __forceinline__ T* CellsIn(const Arguments& a, char* matrix, int64_t row) {
    return reinterpret_cast<T*>(matrix) + row * a.width + Col(a);
  }
};

}  // namespace weir
