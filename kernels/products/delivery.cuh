// How a generated product's sums reach memory. NVRTC gets this as text, after the constants that
// source.cc lists, and before the Epilogue that it writes.

#include "kernels/await.cuh"
#include "kernels/products/arguments.h"

namespace weir {

using Arguments = ProductArguments;
using Bits = unsigned;  // Two 16-bit cells, or an address in shared memory.

#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < count; ++i)
#define DEVICE __device__ __forceinline__

// std::conditional_t, which NVRTC lacks.
template <bool kIsFirst, typename First, typename Second>
struct Choosing {
  using Type = First;
};
template <typename First, typename Second>
struct Choosing<false, First, Second> {
  using Type = Second;
};
template <bool kIsFirst, typename First, typename Second>
using Either = typename Choosing<kIsFirst, First, Second>::Type;

DEVICE int64_t Rows(const Arguments& a) { return a.factors[0].lines; }
DEVICE int64_t Cols(const Arguments& a) { return a.factors[1].lines; }
DEVICE unsigned CeilDiv(int64_t count, unsigned each) { return (count + each - 1) / each; }

// The terms that a layer adds up.
struct Terms {
  DEVICE Terms(const Arguments& a, unsigned layer)
      : begin(kIsSplit ? layer * a.layer_terms : 0),
        end(kIsSplit ? min(begin + a.layer_terms, a.terms) : a.terms) {}

  int64_t begin, end;
};

// The start of a tile, or of a *pack*: kPack adjacent cells of a row. It may be past an edge.
struct Spot {
  DEVICE int64_t Member() const { return kIsSplit || kHasGroups ? 0 : layer; }  // Of the batch.

  int64_t layer, row, col;
};

// Tiles are numbered down bands of `kBand` rows of them, so that those in flight share operands. A
// cluster's count as one.
template <unsigned kBand>
struct Tiles {
  DEVICE explicit Tiles(const Arguments& a)
      : down(CeilDiv(Rows(a), kTileRows * kCluster)),
        across(CeilDiv(Cols(a), kTileCols)),
        count(kHasGroups ? Rows(a) * a.chosen : down * across * a.layers) {}

  DEVICE Spot Corner(const Arguments& a, unsigned index) const {
    if (kHasGroups)
      return {index, index / a.chosen / kTileRows * kTileRows, a.groups[index] * kGroupCells};
    const unsigned layer = index / (down * across);
    index -= layer * down * across;
    const unsigned band = min(kBand / kCluster, down);
    const unsigned top = index / (band * across) * band;
    const unsigned height = min(band, down - top);
    index -= top * across;
    return {layer, ((top + index % height) * kCluster + blockIdx.x % kCluster) * kTileRows,
            index / height * kTileCols};
  }

  unsigned down, across, count;
};

// With kIsPacked, the result's width and all addresses are multiples of a pack.
template <typename T>
struct alignas(!kIsPacked               ? sizeof(T)
               : sizeof(T) * kPack < 16 ? sizeof(T) * kPack
                                        : 16) Pack {
  T cells[kPack];
};

// Past the last row, this is the last row.
DEVICE int64_t RowOf(const Arguments& a, Spot at) {
  return (kHasGroups ? 0 : at.layer) * Rows(a) + min(at.row, Rows(a) - 1);
}

// Past the last column, it gives other cells of the row.
template <typename T>
DEVICE Pack<T> LoadPack(const Arguments& a, const void* cells, int64_t row, int64_t col) {
  const T* const line = static_cast<const T*>(cells) + row * Cols(a);
  if (kIsPacked) return *reinterpret_cast<const Pack<T>*>(line + min(col, Cols(a) - kPack));
  Pack<T> pack;
  EACH(e, kPack) pack.cells[e] = line[min(col + e, Cols(a) - 1)];
  return pack;
}

template <typename T>
DEVICE void StorePack(const Arguments& a, void* cells, Spot at, const Pack<T>& pack) {
  if (at.row >= Rows(a) || at.col >= Cols(a)) return;
  T* const first = static_cast<T*>(cells) + RowOf(a, at) * Cols(a) + at.col;
  if (kIsPacked) {
    *reinterpret_cast<Pack<T>*>(first) = pack;
  } else {
    EACH(e, kPack) if (at.col + e < Cols(a)) first[e] = pack.cells[e];
  }
}

template <typename T>
DEVICE T ScalarOf(const Arguments& a, int index) {
  const int64_t bits = a.device_scalars != nullptr ? a.device_scalars[index] : a.scalars[index];
  T value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

// An Epilogue holds what one pack needs of the other inputs. Load() comes apart from Apply(), so
// that several packs' loads can be in flight.
template <typename Epilogue>
DEVICE void Finish(const Arguments& a, const Epilogue& epilogue, Spot at,
                   const Pack<typename Epilogue::Product>& product) {
  Pack<typename Epilogue::Result> result;
  EACH(e, kPack) result.cells[e] = epilogue.Apply(product.cells[e], e);
  StorePack(a, a.result, at, result);
}

// What the main kernel does with a pack of Sums. Every lane of a warp calls Put(), and adjacent
// lanes have adjacent packs. Unless kMindsColumns, those may hold a group's cells in any order.
template <typename Epilogue>
struct Delivery : Epilogue {
  using Sum = typename Epilogue::Product;
  static constexpr bool kMindsColumns = true;

  DEVICE void Put(const Arguments& a, Spot at, const Pack<Sum>& sums) const {
    Finish<Epilogue>(a, *this, at, sums);
  }
};

template <typename Epilogue>
  requires kIsSplit
struct Delivery<Epilogue> {
  using Sum = float;
  static constexpr bool kMindsColumns = true;

  DEVICE void Load(const Arguments&, Spot) {}
  DEVICE void Put(const Arguments& a, Spot at, const Pack<float>& sums) const {
    StorePack(a, a.parts, at, sums);
  }
};

// A NaN is the largest. Rounding keeps the order, so with no epilogue only the best is rounded.
template <typename Epilogue>
  requires kScans
struct Delivery<Epilogue> : Epilogue {
  using Sum = Either<Epilogue::kIsEmpty, float, typename Epilogue::Product>;
  using Result = typename Epilogue::Result;
  static constexpr bool kMindsColumns = Epilogue::kVariesByCol;

  DEVICE void Put(const Arguments& a, Spot at, const Pack<Sum>& sums) const {
    float best;
    const auto raise = [&](float to) { asm("max.NaN.f32 %0, %0, %1;" : "+f"(best) : "f"(to)); };
    EACH(e, kPack) {
      float score;
      if constexpr (Epilogue::kIsEmpty) {
        score = sums.cells[e];
      } else {
        score = this->Apply(sums.cells[e], e);
      }
      e == 0 ? void(best = score) : raise(score);
    }
#pragma unroll
    for (int apart = 1; apart < kGroupCells / kPack; apart *= 2)
      raise(__shfl_xor_sync(~0U, best, apart));
    if (threadIdx.x % (kGroupCells / kPack) == 0 && at.row < Rows(a) && at.col < Cols(a)) {
      const unsigned group = static_cast<unsigned>(at.col) / kGroupCells;
      static_cast<Result*>(a.result)[group * Rows(a) + at.row] = scalar::Convert<Result>(best);
    }
  }
};

// Only one row of the tile is wanted. Cells past the edge lose to all others.
template <typename Epilogue>
  requires kHasGroups
struct Delivery<Epilogue> : Epilogue {
  using Sum = typename Epilogue::Product;
  using Result = typename Epilogue::Result;
  static constexpr bool kMindsColumns = true;

  DEVICE void Put(const Arguments& a, Spot at, const Pack<Sum>& sums) const {
    const unsigned index = at.layer;
    if (at.row != index / a.chosen) return;
    const int64_t length = int64_t{a.chosen} * kGroupCells;
    EACH(e, kPack) {
      const int64_t place = index % a.chosen * kGroupCells + at.col % kGroupCells + e;
      static_cast<Result*>(
          a.result)[kIsMirrored ? place * Rows(a) + at.row : at.row * length + place] =
          at.col + e < Cols(a) ? this->Apply(sums.cells[e], e)
                               : scalar::Convert<Result>(__uint_as_float(0xff800000));
    }
  }
};

// Adds the parts in order, with a thread for each pack.
template <typename Epilogue>
DEVICE void JoinParts(const Arguments& a) {
  AwaitEarlierKernels();
  const int64_t across = CeilDiv(Cols(a), kPack);
  const int64_t index = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  const Spot at = {0, index / across, index % across * kPack};
  if (at.row >= Rows(a)) return;
  Epilogue epilogue;
  epilogue.Load(a, at);
  float sums[kPack] = {};
#pragma unroll 8
  for (int64_t layer = 0; layer < a.layers; ++layer) {
    const Pack<float> part = LoadPack<float>(a, a.parts, layer * Rows(a) + at.row, at.col);
    EACH(e, kPack) sums[e] += part.cells[e];
  }
  Pack<typename Epilogue::Product> product;
  EACH(e, kPack) product.cells[e] = scalar::Convert<typename Epilogue::Product>(sums[e]);
  Finish(a, epilogue, at, product);
}

}  // namespace weir
