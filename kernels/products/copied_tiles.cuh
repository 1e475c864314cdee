// The product of 16-bit cells. One thread has the copy engine load 64 terms of each operand's tile
// at a time, and one or two warpgroups multiply 64 rows each. A block takes tile after tile. In a
// cluster of two, the blocks take tiles above one another, and share the second operand's loads.
//
// The copy engine cannot take the lines of a list, nor those that start between multiples of 16
// bytes. The rest of its thread's warpgroup then *gathers* them.
//
// With kTakesTurns, each warpgroup has whole tiles to itself, and finishes one while the other
// multiplies the next.
//
// A cell's terms are added 16 at a time, in order, so its bits do not depend on the tiling.
// For NVRTC, as text.

#include "kernels/products/hopper.cuh"

namespace weir {

constexpr int kDepth = 64;
constexpr int kMultipliers = kTileRows > 64 ? 2 : 1;
constexpr int kHalves = kTakesTurns ? 2 : 1;  // The runs of 64 rows that a multiplier has.
constexpr bool kMovesRegisters = kMultipliers == 2 && kHalves * kTileCols > 128;
constexpr bool kMayGather = kIsListed || kUnits[0] < 8 || kUnits[1] < 8;
constexpr int kLoaderRegisters = kMayGather ? 72 : 40;

// One operand's share of a buffer, in boxes of `kBox` lines.
template <int kLines, int kBox, bool kIsAlongTerms>
struct Tile {
  static constexpr int kBytes = kLines * kDepth * 2;
  static constexpr int kBoxBytes = kBox * kDepth * 2;
  static constexpr int kSwizzle = kIsAlongTerms ? 128 : kBox * 2;

  // The blocks of `kSharers` each load some of the boxes, for all.
  template <int kSharers>
  static DEVICE void Load(const TensorMap& map, Bits to, Barrier full, int line, int term,
                          int batch) {
    EACH(box, kLines / kBox) {
      if (box % kSharers != blockIdx.x % kSharers) continue;
      const int x = kIsAlongTerms ? term : line + box * kBox;
      const int y = kIsAlongTerms ? line + box * kBox : term;
#define WEIR_COPY(options, more)                                                            \
  asm volatile(                                                                             \
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes" options \
      " [%0], [%1, {%3, %4, %5}], [%2]" more ";" ::"r"(to + box * kBoxBytes),               \
      "l"(&map), "r"(full.address), "r"(x), "r"(y), "r"(batch), "h"(short{3})               \
      : "memory")
      if constexpr (kSharers > 1) {
        WEIR_COPY(".multicast::cluster", ", %6");
      } else {
        WEIR_COPY("", "");
      }
    }
  }

  // The 16 terms of step `step`.
  static DEVICE int64_t Step(Bits at, int step) {
    return Describe(at, kIsAlongTerms ? 16 : kBoxBytes, 8 * kSwizzle, kSwizzle) +
           step * (kIsAlongTerms ? 2 : kSwizzle);
  }
};

using Left = Tile<kTileRows, kBoxes[0], kIsAlongTerms[0]>;
using Right = Tile<kTileCols, kBoxes[1], kIsAlongTerms[1]>;
using Buffers = Ring<Left::kBytes + Right::kBytes>;

// Leaves a tile as the copy engine would. Each of four warps has a quarter of its lines, which run
// along the terms, and start at multiples of kUnits cells.
template <int kOperand, int kLines>
struct Gatherer {
  static constexpr int kUnit = kUnits[kOperand];
  static constexpr int kCells = kUnit > 1 ? kUnit : 2;  // That a thread moves at once.
  static constexpr int kLanes = kDepth / kCells;        // For each line.
  static constexpr int kOwn = kLines / 4;
  static constexpr int kMoves = kOwn * kLanes / kWarp;

  DEVICE void Start(const Arguments& a, Spot corner) {
    EACH(i, (kOwn + kWarp - 1) / kWarp) {
      const int line = first + min(i * kWarp + lane, kOwn - 1);
      lines[i] = kOperand == 0 ? min(corner.row + line, Rows(a) - 1) : corner.Column(a, line);
    }
  }

  // Terms past the last are 0.
  DEVICE void Load(const Arguments& a, Bits tile, int term) const {
    const int offset = lane % kLanes * kCells;
    const int count = max(0, min(kCells, static_cast<int>(a.terms) - term - offset));
    const auto* const cells =
        static_cast<const uint16_t*>(a.factors[kOperand].cells) + (count > 0 ? term + offset : 0);
    const auto own = [&](int move) { return move * (kWarp / kLanes) + lane / kLanes; };
    const auto from = [&](int move) {
      return cells + __shfl_sync(~0U, lines[move / kLanes], own(move)) * a.factors[kOperand].stride;
    };
    const auto to = [&](int move) {
      const Bits line = first + own(move);
      return tile + line * 128 + (offset * 2 ^ line % 8 * 16);
    };
    if constexpr (kUnit > 1) {
#define WEIR_GATHER(level)                                                                      \
  asm volatile("cp.async." level ".shared.global.L2::128B [%0], [%1], %2, %3;" ::"r"(to(move)), \
               "l"(from(move)), "n"(kCells * 2), "r"(count * 2)                                 \
               : "memory")
      EACH(move, kMoves) {
        if constexpr (kUnit == 8) {
          WEIR_GATHER("cg");
        } else {
          WEIR_GATHER("ca");
        }
      }
    } else {
      constexpr int kRun = kMoves % 16 == 0 ? 16 : kMoves % 8 == 0 ? 8 : 4;
      EACH(run, kMoves / kRun) {
        uint16_t pairs[kRun][2];
        EACH(i, kRun) {
          const uint16_t* const pair = from(run * kRun + i);
          EACH(e, 2) pairs[i][e] = e < count ? pair[e] : 0;
        }
        EACH(i, kRun) {
          asm volatile("st.shared.v2.u16 [%0], {%1, %2};" ::"r"(to(run * kRun + i)),
                       "h"(pairs[i][0]), "h"(pairs[i][1])
                       : "memory");
        }
      }
    }
  }

  const int lane = threadIdx.x % kWarp;
  const int first = threadIdx.x / kWarp % 4 * kOwn;
  unsigned lines[(kOwn + kWarp - 1) / kWarp];  // The warp's, a lane to each.
};

// Which operands are gathered.
struct Gathering {
  DEVICE explicit Gathering(const Arguments& a)
      : right(kUnits[1] < 8 || (kIsListed && *a.selection.list.count < Cols(a))) {}
  DEVICE bool any() const { return left || right; }

  static constexpr bool left = kUnits[0] < 8;
  bool right;
};

template <typename Body>
DEVICE void ForEachTile(const Arguments& a, Body body) {
  const Tiles<16> tiles(a);
  const unsigned clusters = gridDim.x / kCluster;
#pragma unroll 1
  for (unsigned index = blockIdx.x / kCluster; index < tiles.count; index += clusters) {
    const Spot corner = tiles.Corner(a, index);
    if (kHasGroups && kIsListed && !corner.IsInside(a)) continue;
    body(corner, Terms(a, corner.layer), /*is_last=*/index + clusters >= tiles.count);
  }
}

DEVICE void LoadTiles(const Arguments& a, Buffers ring, Gathering gathers) {
  const bool copies = threadIdx.x % kWarpgroup == 0;
  if (!copies && !gathers.any()) return;
  Bits turn = 0;
  ForEachTile(a, [&](Spot corner, Terms terms, bool) {
    const int batch = corner.Member();
    Gatherer<0, kTileRows> left;
    Gatherer<1, kTileCols> right;
    if (gathers.left) left.Start(a, corner);
    if (gathers.right) right.Start(a, corner);
#pragma unroll 1
    for (int term = terms.begin; term < terms.end; term += kDepth, ++turn) {
      ring.AwaitEmpty(turn);
      const Barrier full = ring.Full(turn);
      const Bits buffer = ring.Buffer(turn);
      if (copies) {
        full.ArriveExpecting((gathers.left ? 0 : Left::kBytes) +
                             (gathers.right ? 0 : Right::kBytes));
        if (!gathers.left) Left::Load<1>(a.maps[0], buffer, full, corner.row, term, batch);
        if (!gathers.right)
          Right::Load<kCluster>(a.maps[1], buffer + Left::kBytes, full, corner.col, term, batch);
      }
      if (!gathers.any()) continue;
      if (gathers.left) left.Load(a, buffer, term);
      if (gathers.right) right.Load(a, buffer + Left::kBytes, term);
      full.ExpectCopies();
      __syncwarp();
      if (threadIdx.x % kWarp == 0) full.Arrive();
    }
  });
  if (gathers.any()) asm volatile("cp.async.wait_all;" ::: "memory");
}

// Four threads hold two cells each of every eight columns. Afterwards, thread i holds the i'th
// eight.
template <typename Pair>
DEVICE void ExchangeInQuad(Pair (&pairs)[4]) {
  EACH(round, 2) {
    const int bit = 1 << round;
    const bool is_upper = (threadIdx.x & bit) != 0;
    EACH(i, 4) {
      if ((i & bit) != 0) continue;
      const Pair given = __shfl_xor_sync(~0U, is_upper ? pairs[i] : pairs[i | bit], bit);
      pairs[i] = is_upper ? given : pairs[i];
      pairs[i | bit] = is_upper ? pairs[i | bit] : given;
    }
  }
}

using Sums = float[kHalves][kTileCols / 2];

// A thread's packs lie in two rows of each half, by turns. Their epilogues are loaded a few
// packs ahead.
struct Packs {
  using Sum = Delivery<Epilogue>::Sum;
  static constexpr int kInHalf = kTileCols / 2 / kPack;
  static constexpr int kCount = kHalves * kInHalf;
  static constexpr int kGroup = kCount <= 8 ? kCount : 4;

  DEVICE Spot At(int pack) const {
    return first.Moved(pack / kInHalf * 64 + pack % 2 * 8, pack % kInHalf / 2 * 4 * kPack);
  }
  DEVICE Leader& LeaderOf(int pack) { return leaders[pack / kInHalf][pack % 2]; }
  DEVICE void Load(const Arguments& a) {
    EACH(pack, kGroup) group[pack].Load(a, At(pack));
    EACH(half, kHalves) EACH(i, 2) leaders[half][i].Start(a, At(half * kInHalf + i));
  }

  static DEVICE Pack<Sum> Gather(const Sums& sums, int pack) {
    Pack<Sum> cells;
    EACH(e, kPack) {
      const int eight = pack % kInHalf / 2 * (kPack / 2) + e / 2;
      cells.cells[e] = scalar::Convert<Sum>(sums[pack / kInHalf][eight * 4 + pack % 2 * 2 + e % 2]);
    }
    if constexpr (kPack == 8 && !kIsDealt) {
      Either<sizeof(Sum) == 2, Bits, uint64_t> pairs[4];
      memcpy(pairs, &cells, sizeof pairs);
      ExchangeInQuad(pairs);
      memcpy(&cells, pairs, sizeof pairs);
    }
    return cells;
  }

  DEVICE void Put(const Arguments& a, const Sums& sums) {
    EACH(pack, kCount) {
      group[pack % kGroup].Put(a, At(pack), Gather(sums, pack), LeaderOf(pack));
      if (pack % 2 == 0 || pack + kGroup >= kCount) continue;
      EACH(i, 2) group[(pack - i) % kGroup].Load(a, At(pack - i + kGroup));
    }
    EACH(half, kHalves) EACH(i, 2) leaders[half][i].Send<4>(a, At(half * kInHalf + i));
  }

  Spot first;
  Delivery<Epilogue> group[kGroup];
  Leader leaders[kHalves][2];
};

// In a tile of fewer than 64 rows, the rest come from whatever follows it, and are dropped.
DEVICE void MultiplyTiles(const Arguments& a, Buffers ring, int warp, Gathering gathers) {
  const int lane = threadIdx.x % 32;
  const int multiplier = warp / 4;
  const int top = kTakesTurns ? 0 : multiplier * 64;
  const int row = top + warp % 4 * 16 + lane / 4;
  const auto release = [&](Bits turn) {
    if (lane >= kCluster) return;
    kCluster > 1 ? ring.Empty(turn).ArriveInBlock(lane) : ring.Empty(turn).Arrive();
  };
  Bits turn = 0;
  int tiles = 0;
  if (kTakesTurns && multiplier == 1) GiveTurn(0);
  ForEachTile(a, [&](Spot corner, Terms terms, bool is_last) {
    const int steps = CeilDiv(terms.end - terms.begin, kDepth);
    if (kTakesTurns && tiles++ % 2 != multiplier) {
      turn += steps;
      return;
    }
    Packs packs = {corner.Moved(row, lane % 4 * (kIsDealt ? 2 : kPack))};
    packs.Load(a);
    Sums sums;
    if (kTakesTurns) AwaitTurn(multiplier);
#pragma unroll 1
    for (int done = 0; done < steps; ++done, ++turn) {
      const Bits buffer = ring.Buffer(turn);
      ring.AwaitFull(turn);
      if (gathers.any()) ShowToProducts();
      BeginProducts();
      EACH(step, kDepth / 16) EACH(half, kHalves) {
        Multiply(sums[half], Left::Step(buffer + (top + half * 64) * kDepth * 2, step),
                 Right::Step(buffer + Left::kBytes, step), done > 0 || step > 0);
      }
      EndProducts();
      AwaitProducts<1>();
      if (done > 0) release(turn - 1);
    }
    if (kTakesTurns && !is_last) GiveTurn(1 - multiplier);
    AwaitProducts<0>();
    EACH(half, kHalves) Pin(sums[half]);
    release(turn - 1);
    if (warp * 16 < kTileRows) packs.Put(a, sums);
  });
}

DEVICE void SyncCluster() {
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

DEVICE void Main(const Arguments& a) {
  const Buffers ring;
  const int warp = WarpIndex();
  if (kIsListed) AwaitEarlierKernels();
  const Gathering gathers(a);
  if (threadIdx.x == 0) ring.Start(gathers.any() ? 5 : 1, kMultipliers / kHalves * 4 * kCluster);
  if (threadIdx.x / 2 == 16 && !(threadIdx.x % 2 == 0 ? gathers.left : gathers.right))
    asm volatile("prefetch.tensormap [%0];" ::"l"(&a.maps[threadIdx.x % 2]));
  kCluster > 1 ? SyncCluster() : __syncthreads();
  AwaitEarlierKernels();
  if (a.is_short) LetNextKernelStart();
  if (warp >= kMultipliers * 4) {
    if (kMovesRegisters) SetRegisters<kLoaderRegisters>();
    LoadTiles(a, ring, gathers);
  } else {
    if (kMovesRegisters) SetRegisters<252 - kLoaderRegisters / 2>();
    MultiplyTiles(a, ring, warp, gathers);
  }
  // The other block may still be signalling this one.
  if (kCluster > 1) SyncCluster();
}

}  // namespace weir
