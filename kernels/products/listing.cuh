// Makes a ColumnList. Each warp has a run of the columns, and a lane one of every 32. The first
// kernel finds which are wanted, and the second lists them. For NVRTC, as text.

#include "kernels/products/delivery.cuh"

namespace weir {

constexpr int kWarps = kBlock / kWarp;
constexpr int kAtOnce = ColumnList::kColumnsAtOnce;

// A warp's words.
struct Run {
  DEVICE explicit Run(const Arguments& a) {
    const unsigned words = CeilDiv(Cols(a), 32);
    const unsigned each = CeilDiv(words, gridDim.x * kWarps * kAtOnce) * kAtOnce;
    begin = (blockIdx.x * kWarps + warp) * each;
    end = min(begin + each, words);
  }

  const unsigned lane = threadIdx.x % kWarp;
  const unsigned warp = threadIdx.x / kWarp;
  unsigned begin, end;
};

DEVICE Epilogue EpilogueAt(const Arguments& a, int64_t row, int64_t col) {
  Epilogue epilogue;
  epilogue.Load(a, {0, row, col, static_cast<unsigned>(Cols(a))});
  return epilogue;
}

DEVICE void Main(const Arguments& a) {
  __shared__ unsigned tallies[kWarps];
  AwaitEarlierKernels();
  LetNextKernelStart();
  const ColumnList& list = a.selection.list;
  const Run run(a);
  const Epilogue::Product any = {};
  unsigned tally = 0;
#pragma unroll 1
  for (unsigned first = run.begin; first < run.end; first += kAtOnce) {
    bool is_wanted[kAtOnce] = {};
    Bits shut[kAtOnce] = {};  // A bit for each gate.
#pragma unroll 1
    for (int64_t row = 0; row < (kFilterVariesByRow ? Rows(a) : 1); ++row) {
      const float fallback = EpilogueAt(a, row, 0).Apply(any, 0, [](int, bool) { return false; });
      bool are_all_wanted = true;
      EACH(i, kAtOnce) {
        shut[i] = 0;
        const float score = EpilogueAt(a, row, int64_t{first + i} * 32 + run.lane)
                                .Apply(any, 0, [&](int gate, bool condition) {
                                  shut[i] |= condition ? 0 : 1 << gate;
                                  return condition;
                                });
        is_wanted[i] |= shut[i] == 0 || __float_as_uint(score) != __float_as_uint(fallback);
        are_all_wanted &= is_wanted[i];
      }
      if (__all_sync(~0U, are_all_wanted)) break;
    }

    // Lane i stores word i.
    Bits own_wanted = 0;
    Bits own_shut[kGates] = {};
    EACH(i, kAtOnce) {
      const Bits wanted = __ballot_sync(~0U, is_wanted[i] && (first + i) * 32 + run.lane < Cols(a));
      tally += __popc(wanted);
      own_wanted = run.lane == i ? wanted : own_wanted;
      EACH(gate, kGates) {
        const Bits bits = __ballot_sync(~0U, ((shut[i] & kSharedGates) >> gate & 1) != 0);
        own_shut[gate] = run.lane == i ? bits : own_shut[gate];
      }
    }
    if (const unsigned word = first + run.lane; run.lane < kAtOnce && word < run.end) {
      list.wanted[word] = own_wanted;
      EACH(gate, kGates) {
        list.shut_columns[word * kGates + gate] = own_shut[gate];
        list.shut_places[word * kGates + gate] = 0;
      }
    }
  }
  if (run.lane == 0)
    list.tallies[gridDim.x + blockIdx.x * kWarps + run.warp] = tallies[run.warp] = tally;
  __syncthreads();
  tally = __reduce_add_sync(~0U, run.lane < kWarps ? tallies[run.lane] : 0);
  if (threadIdx.x == 0) list.tallies[blockIdx.x] = tally;
}

template <typename Epilogue>
DEVICE void Join(const Arguments& a) {
  AwaitEarlierKernels();
  LetNextKernelStart();
  const ColumnList& list = a.selection.list;
  const Run run(a);
  const unsigned cols = Cols(a);
  unsigned total = 0;
  unsigned before =
      run.lane < run.warp ? list.tallies[gridDim.x + blockIdx.x * kWarps + run.lane] : 0;
#pragma unroll 16
  for (unsigned block = run.lane; block < gridDim.x; block += kWarp) {
    total += list.tallies[block];
    before += block < blockIdx.x ? list.tallies[block] : 0;
  }
  total = __reduce_add_sync(~0U, total);
  before = __reduce_add_sync(~0U, before);
  const unsigned count = total + min(list.kept, cols - total);
  // With so few to leave out, the copy engine is faster.
  const bool takes_all = count > cols - cols / 4;
  if (blockIdx.x == 0 && threadIdx.x == 0) *list.count = takes_all ? cols : count;
  if (takes_all) return;

#pragma unroll 1
  for (unsigned first = run.begin; first < run.end; first += kWarp) {
    const bool has_word = first + run.lane < run.end;
    const Bits own_wanted = has_word ? list.wanted[first + run.lane] : 0;
    Bits own_shut[kGates];
    EACH(gate, kGates) {
      own_shut[gate] = has_word ? list.shut_columns[(first + run.lane) * kGates + gate] : 0;
    }
    const bool lists_failures = first * 32 - before < list.kept;
    for (Bits left = __ballot_sync(~0U, has_word && (own_wanted != 0 || lists_failures)); left != 0;
         left &= left - 1) {
      const int i = __ffs(left) - 1;
      const Bits wanted = __shfl_sync(~0U, own_wanted, i);
      const unsigned col = (first + i) * 32 + run.lane;
      const unsigned passes = before + __popc(wanted & ((1U << run.lane) - 1));
      const unsigned failures = col - passes;
      const unsigned place = passes + min(failures, list.kept);
      const bool is_listed = (wanted >> run.lane & 1) != 0 || (failures < list.kept && col < cols);
      if (is_listed) list.columns[place] = col;
      EACH(gate, kGates) {
        if ((__shfl_sync(~0U, own_shut[gate], i) >> run.lane & 1) != 0 && is_listed)
          atomicOr(&list.shut_places[place / 32 * kGates + gate], 1U << place % 32);
      }
      before += __popc(wanted);
    }
  }
}

}  // namespace weir
