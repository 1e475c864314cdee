// The product of floats where tiles would be too few to fill the card. A block takes 16 columns of
// up to 32 rows, and its warps share out the slabs. It gives the bits that split_tiles.cuh does.
// For NVRTC, as text.

#include "kernels/products/pieces.cuh"

namespace weir {

constexpr int kWarps = kBlock / 32;
constexpr int kEights = kTileRows / 8;
constexpr int kTileCells = kTileRows * kTileCols;
constexpr int kOwnCells = (kTileCells + kBlock - 1) / kBlock;

// The instruction's wider side is the result's columns.
DEVICE void MultiplySlab(float (&sums)[4], const Pieces& row, const Pieces& even,
                         const Pieces& odd) {
  EACH(product, kProducts) EACH(step, 2) {
    const int left = PieceOf(0, product);
    const int right = PieceOf(1, product);
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7},"
        "{%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(even.of[right][2 * step]), "r"(odd.of[right][2 * step]),
          "r"(even.of[right][2 * step + 1]), "r"(odd.of[right][2 * step + 1]),
          "r"(row.of[left][2 * step]), "r"(row.of[left][2 * step + 1]));
  }
}

DEVICE void MultiplyTile(const Arguments& a, Spot corner) {
  extern __shared__ float2 slab_sums[];  // By warp, row and pair of columns.
  const int warp = threadIdx.x / 32;
  const int lane = threadIdx.x % 32;
  const Terms terms(a, corner.layer);
  const auto spot = [&](int i) {
    const int cell = i * kBlock + threadIdx.x;
    return corner.Moved(cell / kTileCols, cell % kTileCols);
  };
  const bool has_cells = threadIdx.x < kTileCells;
  Share<0, 1> rows[kEights];
  Share<1, 2> cols;
  EACH(i, kEights) rows[i].Start({a, corner}, corner.row + i * 8 + lane / 4, lane % 4);
  cols.Start({a, corner}, corner.col + lane / 4 * 2, lane % 4);
  const auto load = [&](int64_t term) {
    if (term >= terms.end) return;
    cols.Load(term, terms.end);
    EACH(i, kEights) rows[i].Load(term, terms.end);
  };

  load(terms.begin + warp * kSlab);
  Delivery<Epilogue> deliveries[kOwnCells];
  Leader leaders[kOwnCells];
  EACH(i, kOwnCells) {
    deliveries[i].Load(a, spot(i));
    leaders[i].Start(a, spot(i));
  }
  float totals[kOwnCells] = {};
#pragma unroll 1
  for (int64_t first = terms.begin; first < terms.end; first += kWarps * kSlab) {
    const int slabs = CeilDiv(min(terms.end - first, int64_t{kWarps * kSlab}), kSlab);
    float sums[kEights][4] = {};
    if (warp < slabs) {
      const Pieces even(cols.cells[0]), odd(cols.cells[1]);
      EACH(i, kEights) MultiplySlab(sums[i], Pieces(rows[i].cells[0]), even, odd);
    }
    load(first + (kWarps + warp) * kSlab);
    if (first > terms.begin) __syncthreads();
    EACH(i, kEights) EACH(r, 2) {
      const int row = i * 8 + lane % 4 * 2 + r;
      slab_sums[(warp * kTileRows + row) * 8 + lane / 4] = {sums[i][r], sums[i][2 + r]};
    }
    __syncthreads();
    if (!has_cells) continue;
    EACH(slab, kWarps) EACH(i, kOwnCells) {
      const int cell = slab * kTileCells + i * kBlock + threadIdx.x;
      if (slab < slabs) totals[i] += reinterpret_cast<const float*>(slab_sums)[cell];
    }
  }
  if (!has_cells) return;
  EACH(i, kOwnCells) {
    deliveries[i].Put(a, spot(i), Unscaled(a, spot(i), {{totals[i]}}), leaders[i]);
    leaders[i].Send<kTileCols>(a, spot(i));
  }
}

// The length of a list is not known at the launch, so then a block takes tile after tile.
DEVICE void Main(const Arguments& a) {
  AwaitEarlierKernels();
  if (a.is_short) LetNextKernelStart();
  const Tiles<16> tiles(a);
  if (!kIsListed) return MultiplyTile(a, tiles.Corner(a, blockIdx.x));
#pragma unroll 1
  for (unsigned index = blockIdx.x; index < tiles.count; index += gridDim.x) {
    const Spot corner = tiles.Corner(a, index);
    if (corner.IsInside(a)) MultiplyTile(a, corner);
    __syncthreads();
  }
}

}  // namespace weir
