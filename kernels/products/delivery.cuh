// How a generated product's sums reach memory. NVRTC gets this as text, after the constants that
// source.cc lists, and before the Epilogue that it writes.

#include "kernels/await.cuh"
#include "kernels/products/arguments.h"
#include "kernels/specialized/cell_packs.cuh"

namespace weir {

using Arguments = ProductArguments;
using Bits = unsigned;  // Two 16-bit cells, or an address in shared memory.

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

// The start of a tile, or of a *pack*: kPack cells of a row. It may be past an edge. With
// kIsListed, its column is a place in the list.
struct Spot {
  DEVICE int64_t Member() const { return kIsSplit || kHasGroups ? 0 : layer; }  // Of the batch.
  DEVICE Spot Moved(int rows, int cols) const { return {layer, row + rows, col + cols, listed}; }

  DEVICE int64_t End(const Arguments& a) const { return kIsListed ? listed : Cols(a); }
  DEVICE bool IsInside(const Arguments& a) const { return row < Rows(a) && col < End(a); }
  DEVICE bool HasGaps(const Arguments& a) const { return End(a) < Cols(a); }
  // The operand's column, so many places on. Past the edge, it is the last.
  DEVICE unsigned Column(const Arguments& a, int further) const {
    const unsigned place = min(static_cast<unsigned>(col + further), unsigned(End(a) - 1));
    return HasGaps(a) ? a.selection.list.columns[place] : place;
  }

  int64_t layer, row, col;
  unsigned listed;
};

// Where a cell lies in its pack. With kIsDealt, they are pairs from each eight columns of a group,
// as the tensor cores leave them.
DEVICE constexpr int OffsetOf(int e) { return kIsDealt ? e / 2 * 8 + e % 2 : e; }

// Tiles are numbered down bands of `kBand` rows of them, so that those in flight share operands. A
// cluster's count as one.
template <unsigned kBand>
struct Tiles {
  DEVICE explicit Tiles(const Arguments& a)
      : listed(kIsListed ? *a.selection.list.count : 0),
        down(CeilDiv(Rows(a), kTileRows * kCluster)),
        across(CeilDiv(kIsListed ? listed : Cols(a), kTileCols)),
        count(kHasGroups ? Rows(a) * a.selection.chosen : down * across * a.layers) {}

  // With kHasGroups, a layer is one chosen group of one row.
  DEVICE Spot Corner(const Arguments& a, unsigned index) const {
    if (kHasGroups) {
      return {index, index / a.selection.chosen / kTileRows * kTileRows,
              a.selection.groups[index] * kGroupCells, listed};
    }
    const unsigned layer = index / (down * across);
    index -= layer * down * across;
    const unsigned band = min(kBand / kCluster, down);
    const unsigned top = index / (band * across) * band;
    const unsigned height = min(band, down - top);
    index -= top * across;
    return {layer, ((top + index % height) * kCluster + blockIdx.x % kCluster) * kTileRows,
            index / height * kTileCols, listed};
  }

  unsigned listed, down, across, count;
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

// Of an input of the epilogue, which is a matrix or else one row.
template <typename T, bool kIsMatrix>
DEVICE Pack<T> LoadSide(const Arguments& a, const void* cells, Spot at) {
  constexpr bool kIsDown = kIsMatrix && kIsMirrored;
  const int64_t row = kIsMatrix ? RowOf(a, at) : 0;
  const T* const line = static_cast<const T*>(cells) + row * (kIsDown ? 1 : Cols(a));
  Pack<T> pack;
  if (kIsDown || at.HasGaps(a) || (kIsDealt && !kIsPacked)) {
    EACH(e, kPack) pack.cells[e] = line[at.Column(a, OffsetOf(e)) * (kIsDown ? Rows(a) : 1)];
  } else if constexpr (kIsDealt) {
    EACH(i, kPack / 2) {
      const auto pair = CellPack<T, 2>::At(line + min(at.col + OffsetOf(2 * i), Cols(a) - 2));
      EACH(e, 2) pack.cells[2 * i + e] = pair.cells[e];
    }
  } else {
    pack = LoadPack<T>(a, cells, row, at.col);
  }
  return pack;
}

DEVICE Pack<int64_t> NumberColumns(const Arguments& a, Spot at, int64_t first, int64_t step) {
  Pack<int64_t> pack;
  EACH(e, kPack) pack.cells[e] = first + step * at.Column(a, OffsetOf(e));
  return pack;
}

template <typename T>
DEVICE void StorePack(const Arguments& a, void* cells, Spot at, const Pack<T>& pack) {
  if (!at.IsInside(a)) return;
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

// One instruction for what scalar:: does in four. A float has over twice a half's digits, so
// rounding through one changes no bit.
#define WEIR_ON_HALVES(name, instruction)                                               \
  DEVICE Half name##Halves(Half a, Half b) {                                            \
    uint16_t bits;                                                                      \
    asm(instruction ".rn.f16 %0, %1, %2;" : "=h"(bits) : "h"(a.bits()), "h"(b.bits())); \
    return Half::FromBits(bits);                                                        \
  }
WEIR_ON_HALVES(Add, "add")
WEIR_ON_HALVES(Subtract, "sub")
WEIR_ON_HALVES(Multiply, "mul")

// A gate, with the bits that Where gives for its score's type.
template <typename T>
DEVICE T Gated(bool is_open, T score, auto other) {
  return static_cast<T>(static_cast<scalar::ComputeType<T>>(is_open ? score : T(other)));
}

// An Epilogue holds what one pack needs of the other inputs. Load() comes apart from Apply(), so
// that several packs' loads can be in flight. If it has gates (filter.h), Apply() asks its last
// argument whether each is open, with its number and what its condition says.
template <typename Epilogue>
DEVICE void Finish(const Arguments& a, const Epilogue& epilogue, Spot at,
                   const Pack<typename Epilogue::Product>& product) {
  Pack<typename Epilogue::Result> result;
  EACH(e, kPack) result.cells[e] = epilogue.Apply(product.cells[e], e, nullptr);
  StorePack(a, a.result, at, result);
}

// What the main kernel does with a pack of Sums. Every lane of a warp calls Put(), and adjacent
// lanes have adjacent packs. The last argument is the row's Leader. See selecting.cuh.
template <typename Epilogue>
struct Delivery : Epilogue {
  using Sum = typename Epilogue::Product;

  DEVICE void Put(const Arguments& a, Spot at, const Pack<Sum>& sums, auto&) const {
    Finish<Epilogue>(a, *this, at, sums);
  }
};

template <typename Epilogue>
  requires kIsSplit
struct Delivery<Epilogue> {
  using Sum = float;

  DEVICE void Load(const Arguments&, Spot) {}
  DEVICE void Put(const Arguments& a, Spot at, const Pack<float>& sums, auto&) const {
    StorePack(a, a.parts, at, sums);
  }
};

// Adds the parts in order, with a thread for each pack.
template <typename Epilogue>
  requires kIsSplit
DEVICE void Join(const Arguments& a) {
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
