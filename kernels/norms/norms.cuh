// LayerNorm and RmsNorm. NVRTC gets this as text, after the constants of SpecializeNorm().
//
// kGroup threads have a row: part of a warp, or else a whole block. They hold kPacks packs of it
// each. A wider row takes several turns, and is read again for each pass.

#include "kernels/await.cuh"
#include "kernels/norms/standardizer.h"
#include "kernels/specialized/cell_packs.cuh"

namespace weir {

using Cells = CellPack<T, kPack, kIsAligned ? kPack * sizeof(T) : sizeof(T)>;
using Sums = SumPair<Real>;

constexpr int kTurnCols = kGroup * kPacks * kPack;

// Every thread of a group gets the same bits.
__device__ __forceinline__ Sums SumOverGroup(Sums sums) {
  constexpr int kLanes = kGroup < kWarp ? kGroup : kWarp;
  const unsigned lanes = ~0U >> (kWarp - kLanes) << (threadIdx.x % kWarp / kLanes * kLanes);
  const auto add_lanes = [&](int count) {
    EACH(bit, 5) {
      if (1 << bit >= count) break;
      sums.first += __shfl_xor_sync(lanes, sums.first, 1 << bit);
      sums.second += __shfl_xor_sync(lanes, sums.second, 1 << bit);
    }
  };
  add_lanes(kLanes);
  constexpr int kWarps = kGroup / kLanes;
  if constexpr (kWarps > 1) {
    __shared__ Sums of_warps[kWarps];
    __syncthreads();
    if (threadIdx.x % kWarp == 0) of_warps[threadIdx.x / kWarp] = sums;
    __syncthreads();
    sums = of_warps[threadIdx.x % kWarps];
    add_lanes(kWarps);
  }
  return sums;
}

extern "C" __global__ void __launch_bounds__(kBlock)
    weir_main(const __grid_constant__ NormArguments a) {
  AwaitEarlierKernels();
  if (kIsShort) LetNextKernelStart();
  const int64_t row = int64_t{blockIdx.x} * (kBlock / kGroup) + threadIdx.x / kGroup;
  if (row >= a.rows) return;
  const T* const x = static_cast<const T*>(a.x) + row * a.stride;
  const int64_t end = kFits ? kTurnCols : a.cols;

  // Calls `visit(u, col)` for each pack that this thread has in a turn.
  const auto for_each_pack = [&](int64_t turn, auto visit) {
    const int left = min(a.cols - turn, int64_t{kTurnCols});
    EACH(u, kPacks) {
      const int col = (u * kGroup + threadIdx.x % kGroup) * kPack;
      if (col < left) visit(u, turn + col);
    }
  };
  Cells cells[kPacks], scales[kPacks], shifts[kPacks];
  const auto load_cells = [&](int u, int64_t col) { cells[u] = Cells::At(x + col); };
  const auto load_weights = [&](int u, int64_t col) {
    scales[u] = Cells::At(static_cast<const T*>(a.scale) + col);
    if (kCentres) shifts[u] = Cells::At(static_cast<const T*>(a.shift) + col);
  };
  // A short kernel waits for memory only once. A long one needs the registers for more rows.
  constexpr bool kLoadsWeightsFirst = kIsShort && kFits && kBlock <= 256;
  if (kFits) for_each_pack(0, load_cells);
  if (kLoadsWeightsFirst) for_each_pack(0, load_weights);

  const auto sum = [&](auto term) {
    Sums total = {};
    for (int64_t turn = 0; turn < end; turn += kTurnCols) {
      if (!kFits) for_each_pack(turn, load_cells);
      Sums sums = {};
      for_each_pack(turn, [&](int u, int64_t) {
        EACH(c, kPack) {
          const Sums terms = term(static_cast<Real>(cells[u].cells[c]));
          sums = {sums.first + terms.first, sums.second + terms.second};
        }
      });
      total = kFits ? sums : Sums{total.first + sums.first, total.second + sums.second};
    }
    return SumOverGroup(total);
  };
  const Standardizer<Real, kCentres> standardize(sum, a.cols, a.epsilon);

  for (int64_t turn = 0; turn < end; turn += kTurnCols) {
    if (!kFits) for_each_pack(turn, load_cells);
    for_each_pack(turn, [&](int u, int64_t col) {
      if (!kLoadsWeightsFirst) load_weights(u, col);
      Cells results;
      EACH(c, kPack) {
        const Real cell = standardize(static_cast<Real>(cells[u].cells[c]));
        const auto scale = static_cast<Real>(scales[u].cells[c]);
        results.cells[c] = static_cast<T>(
            kCentres ? fma(cell, scale, static_cast<Real>(shifts[u].cells[c])) : cell * scale);
      }
      results.StoreAt(static_cast<T*>(a.result) + row * a.cols + col);
    });
  }
}

}  // namespace weir
