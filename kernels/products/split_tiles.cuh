// The product of floats, with a block for each tile. One warpgroup splits the second operand into
// shared memory, 32 lines to a warp. One or two more each split 64 rows of the first in their
// registers, and multiply. So no piece is ever stored in the device's memory. For NVRTC, as text.

#include "kernels/products/hopper.cuh"
#include "kernels/products/pieces.cuh"

namespace weir {

constexpr int kMultipliers = kTileRows / 64;
constexpr bool kMovesRegisters = kMultipliers == 2 && kTileCols > 64;
constexpr int kGroups = kTileCols / 32;

// A piece of the tile is made of blocks of 8 lines by one chunk: four chunks, then the next lines.
constexpr int kChunkBytes = 128;
constexpr int kEightBytes = 4 * kChunkBytes;
constexpr int kPieceBytes = kTileCols / 8 * kEightBytes;
using Buffers = Ring<3 * kPieceBytes>;

// A thread loads four adjacent lines, which become line `place` of each eight of its group. They
// are chosen so that the multipliers end up with packs of four columns.
DEVICE int FirstLineOf(int place) { return place / 2 * 4 + place % 2 * 16; }

DEVICE void SplitColumns(const Arguments& a, Buffers ring, Spot corner, Terms terms, int warp) {
  constexpr bool kIsChunk = !kIsAlongTerms[1];
  constexpr int kTeams = 4 / kGroups;  // Which take the slabs in turn.
  if (warp >= kTeams * kGroups) return;
  const int lane = threadIdx.x % 32;
  const int group = warp % kGroups;
  Share<1, 4, kIsChunk> share;
  share.Start({a, corner}, corner.col + group * 32 + FirstLineOf(kIsChunk ? lane % 8 : lane / 4),
              kIsChunk ? lane / 8 : lane % 4);
  Bits turn = warp / kGroups;
  int64_t term = terms.begin + turn * kSlab;
  share.Load(term, terms.end);
#pragma unroll 1
  for (; term < terms.end; turn += kTeams) {
    Pieces pieces[4];
    EACH(i, 4) pieces[i] = Pieces(share.cells[i]);
    term += kTeams * kSlab;
    if (term < terms.end) share.Load(term, terms.end);
    ring.AwaitEmpty(turn);
    EACH(i, 4) EACH(piece, 3) {
      const Bits to =
          ring.Buffer(turn) + piece * kPieceBytes + (group * 4 + i) * kEightBytes + lane * 16;
#define WEIR_STORE(instruction)                                                                \
  asm volatile(instruction " [%0], {%1, %2, %3, %4};" ::"r"(to), "r"(pairs[0]), "r"(pairs[1]), \
               "r"(pairs[2]), "r"(pairs[3])                                                    \
               : "memory")
      const auto& pairs = pieces[i].of[piece];
      if constexpr (kIsChunk) {
        WEIR_STORE("st.shared.v4.b32");
      } else {
        WEIR_STORE("stmatrix.sync.aligned.m8n8.x4.shared.b16");
      }
    }
    ShowToProducts();
    __syncwarp();
    if (lane == 0) ring.Full(turn).Arrive();
  }
}

// Two multipliers take turns, so that one adds and splits while the other multiplies.
DEVICE void MultiplyTile(const Arguments& a, Buffers ring, Spot corner, Terms terms, int warp) {
  const int lane = threadIdx.x % 32;
  const int multiplier = warp / 4;
  const Spot first = corner.Moved(warp * 16 + lane / 4 * 2, FirstLineOf(lane % 4 * 2));
  Leader leaders[2];
  EACH(i, 2) leaders[i].Start(a, first.Moved(i, 0));
  Share<0, 2> share;
  share.Start({a, corner}, first.row, lane % 4);
  share.Load(terms.begin, terms.end);
  float totals[kTileCols / 2] = {};
  float sums[kTileCols / 2];
  if (kTakesTurns && multiplier == 1) GiveTurn(0);
  Bits turn = 0;
#pragma unroll 1
  for (int64_t next = terms.begin + kSlab; next - kSlab < terms.end; next += kSlab, ++turn) {
    Pieces upper(share.cells[0]), lower(share.cells[1]);
    EACH(piece, 3) EACH(i, 4) asm volatile("" : "+r"(upper.of[piece][i]), "+r"(lower.of[piece][i]));
    if (next < terms.end) share.Load(next, terms.end);
    const int64_t right = Describe(ring.Buffer(turn), kChunkBytes, kEightBytes, 0);
    ring.AwaitFull(turn);
    if (kTakesTurns) AwaitTurn(multiplier);
    BeginProducts();
    EACH(product, kProducts) EACH(step, 2) {
      const int own = PieceOf(0, product);
      const Bits left[] = {upper.of[own][2 * step], lower.of[own][2 * step],
                           upper.of[own][2 * step + 1], lower.of[own][2 * step + 1]};
      Multiply(sums, left,
               right + (PieceOf(1, product) * kPieceBytes + step * 2 * kChunkBytes) / 16,
               product > 0 || step > 0);
    }
    EndProducts();
    if (kTakesTurns && (multiplier == 0 || next < terms.end)) GiveTurn(1 - multiplier);
    AwaitProducts<0>();
    Pin(sums);
    if (lane == 0) ring.Empty(turn).Arrive();
    EACH(i, kTileCols / 2) totals[i] += sums[i];
  }

  EACH(group, kGroups) {
    const auto spot = [&](int pack) {
      return first.Moved(pack / 2, group * 32 + FirstLineOf(pack % 2));
    };
    Delivery<Epilogue> deliveries[4];
    EACH(pack, 4) deliveries[pack].Load(a, spot(pack));
    EACH(pack, 4) {
      Pack<float> scaled;
      EACH(e, 4) scaled.cells[e] = totals[group * 16 + e * 4 + pack];
      deliveries[pack].Put(a, spot(pack), Unscaled(a, spot(pack), scaled), leaders[pack / 2]);
    }
  }
  EACH(i, 2) leaders[i].Send<4>(a, first.Moved(i, 0));
}

DEVICE void Main(const Arguments& a) {
  const Buffers ring;
  const int warp = WarpIndex();
  if (threadIdx.x == 0) ring.Start(kGroups, kMultipliers * 4);
  __syncthreads();
  AwaitEarlierKernels();
  if (a.is_short) LetNextKernelStart();
  const Tiles<12> tiles(a);
  if (kIsListed && blockIdx.x >= tiles.count) return;
  const Spot corner = tiles.Corner(a, blockIdx.x);
  const Terms terms(a, corner.layer);
  if (warp >= kMultipliers * 4) {
    if (kMovesRegisters) SetRegisters<104>();
    SplitColumns(a, ring, corner, terms, warp % 4);
  } else {
    if (kMovesRegisters) SetRegisters<200>();
    MultiplyTile(a, ring, corner, terms, warp);
  }
}

}  // namespace weir
