// How a generated product's sums reach memory. NVRTC gets this as text, after the constants that
// source.cc lists, and before the Epilogue that it writes.

#include "kernels/await.cuh"
#include "kernels/products/arguments.h"

namespace weir {

using Arguments = ProductArguments;
using Bits = unsigned;  // Two 16-bit cells, or an address in shared memory.

#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < count; ++i)
#define DEVICE __device__ __forceinline__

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

// Tiles are numbered down bands of `kBand` of them, so that those in flight share their operands.
template <unsigned kBand>
struct TilePlace {
  DEVICE TilePlace(unsigned index, unsigned down, unsigned across)
      : layer(index / (down * across)) {
    index %= down * across;
    const unsigned band = min(kBand, down);
    const unsigned top = index / (band * across) * band;
    const unsigned height = min(band, down - top);
    index -= top * across;
    row = top + index % height;
    col = index / height;
  }

  unsigned layer, row, col;
};

// The start of a *pack*: kPack adjacent cells of a row of the result. It may be past an edge.
struct Spot {
  int64_t layer, row, col;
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
  return at.layer * Rows(a) + min(at.row, Rows(a) - 1);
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

// What the main kernel does with a pack: the epilogue, or else leaving a part of the sum.
template <typename Epilogue, bool kIsPart = kIsSplit>
struct Delivery : Epilogue {
  using Sum = typename Epilogue::Product;
  DEVICE void Put(const Arguments& a, Spot at, const Pack<Sum>& sums) const {
    Finish<Epilogue>(a, *this, at, sums);
  }
};

template <typename Epilogue>
struct Delivery<Epilogue, true> {
  using Sum = float;
  DEVICE void Load(const Arguments&, Spot) {}
  DEVICE void Put(const Arguments& a, Spot at, const Pack<float>& sums) const {
    StorePack(a, a.parts, at, sums);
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
