// One pass finds the best key in each *group* of adjacent cells. The k best cells lie in the k best
// groups, so only those are read again. Both choices are made by counting the keys' digits, from
// the top. The time does not depend on the order of the cells, or on how many tie.

#include <bit>

#include "base/shape.h"
#include "kernels/await.cuh"
#include "kernels/dense/select_cuda.h"
#include "kernels/dense/sort_cuda.h"
#include "kernels/launch.cuh"

namespace weir {
namespace {

constexpr int kDigits = 256;
constexpr int kRun = 8;  // The loads that a thread has in flight.
constexpr int kMostThreads = 1024;
constexpr unsigned kAllLanes = ~0U;
constexpr int kMostRanked = 128;  // So few are sorted by the block that chooses them.

// `lanes` adjacent threads share a group of 2^shift cells. The result has the lines' layout.
template <typename Bits>
__global__ void __launch_bounds__(kThreads)
    FindBestOfGroups(RankedLines<Bits> input, UsedLength usage, int shift, int lanes,
                     Lines all_groups, Bits* best) {
  AwaitEarlierKernels();
  const int64_t length = usage.Of(input.lines.length, 1);
  const Lines groups = {all_groups.count, ((length - 1) >> shift) + 1, all_groups.interleaved};
  const int64_t step = input.lines.interleaved ? input.lines.count : 1;
  const int lane = threadIdx.x & (lanes - 1);
  const int in_warp = threadIdx.x % 32;
  for (int64_t warp = GridThread() - in_warp; warp < groups.cells() * lanes;
       warp += GridThreads()) {
    const int64_t index = min((warp + in_warp) >> (__ffs(lanes) - 1), groups.cells() - 1);
    const int64_t line = groups.LineAt(index);
    const int64_t group = groups.PositionAt(index);
    const Bits* const cells = input.cells + input.lines.OffsetOf(line, group << shift);
    const int last = min(length - (group << shift), int64_t{1} << shift) - 1;
    Bits least = ~Bits{0};
    for (int done = lane; done <= last; done += kRun * lanes) {
      Bits run[kRun];
      for (int i = 0; i < kRun; ++i) run[i] = cells[min(done + i * lanes, last) * step];
      for (const Bits cell : run) least = min(least, input.ranking.KeyOf(cell));
    }
    for (int apart = lanes / 2; apart > 0; apart /= 2)
      least = min(least, static_cast<Bits>(__shfl_xor_sync(kAllLanes, least, apart)));
    if (lane == 0) best[all_groups.OffsetOf(line, group)] = least;
  }
}

// The candidates of a line are all its cells or, if there are `groups`, those of `kept` groups.
template <typename Bits>
struct Choice {
  __device__ uint32_t PositionOf(int64_t line, uint32_t candidate) const {
    if (groups == nullptr) return candidate;
    return groups[line * job.kept + (candidate >> shift)] << shift |
           (candidate & ((1 << shift) - 1));
  }

  SortJob<Bits> job;
  UsedLength usage;
  const uint32_t* groups;
  int shift;
  bool ranks;
  // The blocks for each line. If there are several, each step is a launch, and they meet in these.
  int parts;
  uint32_t* counts;  // By line, digit's place and digit. They start as zeros.
  uint2* tallies;    // By warp.
};

// What is known of the last key to be kept: all but its `open` low bits.
template <typename Bits>
struct Threshold {
  __device__ bool IsAbove(Bits key) const { return key < prefix; }
  __device__ bool Matches(Bits key) const { return static_cast<Bits>(key - prefix) <= spread; }
  __device__ int DigitOf(Bits key) const { return key >> (open - 8) & (kDigits - 1); }

  // From the counts of the next digit among the keys that match. Every warp does this for itself.
  __device__ void Narrow(const uint32_t* counts) {
    constexpr int kOwn = kDigits / 32;
    const int lane = threadIdx.x % 32;
    uint32_t own[kOwn];
    uint32_t sum = 0;
    for (int i = 0; i < kOwn; ++i) sum += own[i] = counts[lane * kOwn + i];
    uint32_t upto = sum;
    for (int apart = 1; apart < 32; apart *= 2) {
      const uint32_t earlier = __shfl_up_sync(kAllLanes, upto, apart);
      if (lane >= apart) upto += earlier;
    }
    const int holder = __popc(__ballot_sync(kAllLanes, upto < wanted));
    int digit = 0;
    uint32_t before = 0;
    uint32_t count = 0;
    for (int i = kOwn - 1; i >= 0; --i) {
      if (upto >= wanted) digit = i, before = upto - own[i], count = own[i];
      upto -= own[i];
    }
    open -= 8;
    spread = static_cast<Bits>((Bits{1} << open) - 1);
    prefix |= static_cast<Bits>(holder * kOwn + __shfl_sync(kAllLanes, digit, holder)) << open;
    wanted -= __shfl_sync(kAllLanes, before, holder);
    is_final = open == 0 || wanted == __shfl_sync(kAllLanes, count, holder);
  }

  uint32_t wanted;  // Of the keys that match.
  int open = 8 * sizeof(Bits);
  Bits prefix = 0;
  Bits spread = ~Bits{0};
  bool is_final = false;
};

// A cell's rank is the number of those that come before it.
template <typename Bits>
__device__ void RankChosen(const SortJob<Bits>& job, int64_t line) {
  __shared__ Bits keys[kMostRanked];
  __syncthreads();
  for (int i = threadIdx.x; i < job.kept; i += blockDim.x) keys[i] = job.KeyOf(line, i);
  __syncthreads();
  for (int i = threadIdx.x; i < job.kept; i += blockDim.x) {
    int rank = 0;
    for (int other = 0; other < job.kept; ++other)
      rank += keys[other] < keys[i] || (keys[other] == keys[i] && other < i) ? 1 : 0;
    job.Emit(line, rank, i);
  }
}

// Each warp has a run of a line's candidates. With several parts, `step` says which digit to count,
// and the two steps after the digits tally and collect.
template <typename Bits>
__global__ void __launch_bounds__(kMostThreads) Choose(Choice<Bits> choice, int step) {
  constexpr int kPlaces = sizeof(Bits);
  __shared__ uint32_t own_counts[kPlaces][kDigits];
  __shared__ uint2 own_tallies[kMostThreads / 32];
  for (int i = threadIdx.x; i < kPlaces * kDigits; i += blockDim.x)
    own_counts[i / kDigits][i % kDigits] = 0;
  __syncthreads();
  AwaitEarlierKernels();
  const bool is_whole = choice.parts == 1;
  const int64_t line = blockIdx.x / choice.parts;
  const int lane = threadIdx.x % 32;
  const int warps = choice.parts * (blockDim.x / 32);
  const int warp = blockIdx.x % choice.parts * (blockDim.x / 32) + threadIdx.x / 32;
  const RankedLines<Bits>& input = choice.job.input;
  const auto kept = static_cast<uint32_t>(choice.job.kept);
  const auto length = static_cast<uint32_t>(choice.usage.Of(input.lines.length, kept));
  const uint32_t candidates = choice.groups != nullptr ? kept << choice.shift : length;
  const uint32_t share = (candidates + 32 * warps - 1) / (32 * warps) * 32;
  const uint32_t end = min((warp + 1) * share, candidates);
  // All lanes call `visit`, 32 candidates at a time and in order.
  const auto for_each = [&](auto visit) {
    constexpr int kAtOnce = kRun / 2;
    for (uint32_t first = warp * share; first < end; first += 32 * kAtOnce) {
      uint32_t positions[kAtOnce];
      Bits cells[kAtOnce];
      for (int i = 0; i < kAtOnce; ++i) {
        const uint32_t candidate = first + 32 * i + lane;
        positions[i] = candidate < end ? choice.PositionOf(line, candidate) : length;
      }
      for (int i = 0; i < kAtOnce; ++i)
        cells[i] = positions[i] < length ? input.CellAt(line, positions[i]) : 0;
      for (int i = 0; i < kAtOnce; ++i)
        visit(positions[i] < length, input.ranking.KeyOf(cells[i]), positions[i]);
    }
  };

  Threshold<Bits> threshold = {kept};
  for (int place = 0; !threshold.is_final; ++place) {
    uint32_t* const all_counts =
        is_whole ? own_counts[place] : choice.counts + (line * kPlaces + place) * kDigits;
    if (is_whole || place == step) {
      for_each([&](bool is_there, Bits key, uint32_t) {
        if (is_there && threshold.Matches(key))
          atomicAdd(&own_counts[place][threshold.DigitOf(key)], 1);
      });
      __syncthreads();
    }
    if (!is_whole && place == step) {
      for (int digit = threadIdx.x; digit < kDigits; digit += blockDim.x)
        atomicAdd(&all_counts[digit], own_counts[place][digit]);
      return;
    }
    threshold.Narrow(all_counts);
  }

  // The keys that are better than the threshold, and those that match it.
  const auto vote = [&](bool is_there, Bits key) {
    return uint2{__ballot_sync(kAllLanes, is_there && threshold.IsAbove(key)),
                 __ballot_sync(kAllLanes, is_there && threshold.Matches(key))};
  };
  const auto add = [](uint2& tally, uint2 votes, unsigned lanes = kAllLanes) {
    tally.x += __popc(votes.x & lanes);
    tally.y += __popc(votes.y & lanes);
  };
  uint2* const tallies = is_whole ? own_tallies : choice.tallies + line * warps;
  if (is_whole || step == kPlaces) {
    uint2 tally = {};
    for_each([&](bool is_there, Bits key, uint32_t) { add(tally, vote(is_there, key)); });
    if (lane == 0) tallies[warp] = tally;
    __syncthreads();
  }
  if (!is_whole && step <= kPlaces) return;

  uint2 before = {};
  for (int other = lane; other < warp; other += 32) {
    before.x += tallies[other].x;
    before.y += tallies[other].y;
  }
  for (int apart = 16; apart > 0; apart /= 2) {
    before.x += __shfl_xor_sync(kAllLanes, before.x, apart);
    before.y += __shfl_xor_sync(kAllLanes, before.y, apart);
  }
  uint32_t* const chosen = choice.job.chosen + line * kept;
  const auto collect = [&](bool is_there, Bits key, uint32_t position) {
    const uint2 votes = vote(is_there, key);
    uint2 earlier = before;
    add(earlier, votes, (1U << lane) - 1);
    add(before, votes);
    if ((votes.x >> lane & 1) != 0 || ((votes.y >> lane & 1) != 0 && earlier.y < threshold.wanted))
      chosen[earlier.x + min(earlier.y, threshold.wanted)] = position;
  };
  if (tallies[warp].x > 0 || (tallies[warp].y > 0 && before.y < threshold.wanted))
    for_each(collect);
  if (choice.ranks) RankChosen(choice.job, line);
}

// How one set of lines is dealt with, and where its arrays lie in the workspace.
struct Level {
  Level(const Lines& lines, int64_t kept, size_t cell_bytes) {
    // About as many groups as candidates. A group of fewer cells than a run saves nothing.
    constexpr int kWidestShift = 10;
    constexpr int64_t kEnoughBlocks = 256;
    const int64_t short_line = lines.count < kEnoughBlocks ? 8192 : 2048;
    shift = std::min<int>(kWidestShift, (std::bit_width<uint64_t>(lines.length / kept) - 1) / 2);
    if (lines.length < short_line || 1 << shift < kRun) shift = 0;
    groups = {lines.count, CeilDiv(lines.length, int64_t{1} << shift), lines.interleaved};
    const int64_t candidates = shift > 0 ? kept << shift : lines.length;

    // Several launches pay only if blocks are too few to fill a card, and have much to do.
    constexpr int64_t kPartCells = 8192;
    parts = std::min(CeilDiv(kEnoughBlocks, lines.count), candidates / kPartCells);
    if (parts < 4) parts = 1;
    const int64_t each = lines.count < 4 * kEnoughBlocks ? kRun / 2 : 4 * kRun;
    threads = std::min<int64_t>(32 * CeilDiv(candidates / parts, 32 * each), kMostThreads);

    const auto take = [&](bool is_needed, size_t bytes_a_line) {
      const size_t offset = bytes;
      if (is_needed) bytes += RoundUp<size_t>(lines.count * bytes_a_line, 256);
      return offset;
    };
    counts = take(parts > 1, cell_bytes * kDigits * sizeof(uint32_t));
    tallies = take(parts > 1, parts * threads / 32 * sizeof(uint2));
    best = take(shift > 0, groups.length * cell_bytes);
    chosen_groups = take(shift > 0, kept * sizeof(uint32_t));
  }

  int shift, parts, threads;  // A shift of 0 is for no groups.
  Lines groups;
  size_t counts, tallies, best, chosen_groups;
  size_t bytes = 0;  // After which come those of the groups' level.
};

}  // namespace

size_t CudaSelectBytes(const Lines& lines, int64_t kept, size_t cell_bytes) {
  const Level level(lines, kept, cell_bytes);
  return level.bytes + (level.shift > 0 ? CudaSelectBytes(level.groups, kept, cell_bytes) : 0);
}

template <typename Bits>
cudaError_t CudaSelect(cudaStream_t stream, const SortJob<Bits>& job, UsedLength usage,
                       void* workspace, size_t workspace_bytes) {
  const RankedLines<Bits>& input = job.input;
  const Level level(input.lines, job.kept, sizeof(Bits));
  char* const base = static_cast<char*>(workspace);
  auto* const groups = reinterpret_cast<uint32_t*>(base + level.chosen_groups);
  cudaError_t error = cudaSuccess;
  if (level.shift > 0) {
    auto* const best = reinterpret_cast<Bits*>(base + level.best);
    // Columns are read side by side, unless they are too few to fill a warp's loads.
    const bool is_across = input.lines.interleaved && input.lines.count >= kRun;
    const int runs = (1 << level.shift) / kRun;
    const int lanes = is_across ? 1 : std::max(std::min(runs, 8), runs / 4);
    error = Launch<Start::kEarly>(stream, FindBestOfGroups<Bits>,
                                  BlocksFor(level.groups.cells() * lanes), kThreads, input, usage,
                                  level.shift, lanes, level.groups, best);
    if (error == cudaSuccess) {
      error = CudaSelect<Bits>(
          stream, {.input = {level.groups, best, {}}, .kept = job.kept, .chosen = groups},
          {usage.count, usage.shift + level.shift}, base + level.bytes,
          workspace_bytes - level.bytes);
    }
  }
  const bool sorts = job.values != nullptr;
  const Choice<Bits> choice = {.job = job,
                               .usage = usage,
                               .groups = level.shift > 0 ? groups : nullptr,
                               .shift = level.shift,
                               .ranks = sorts && level.parts == 1 && job.kept <= kMostRanked,
                               .parts = level.parts,
                               .counts = reinterpret_cast<uint32_t*>(base + level.counts),
                               .tallies = reinterpret_cast<uint2*>(base + level.tallies)};
  if (error == cudaSuccess && level.parts > 1)
    error = ZeroOnDevice(stream, choice.counts, level.tallies - level.counts);
  const int steps = level.parts > 1 ? sizeof(Bits) + 2 : 1;
  for (int step = 0; step < steps && error == cudaSuccess; ++step) {
    error = Launch<Start::kEarly>(stream, Choose<Bits>, input.lines.count * level.parts,
                                  level.threads, choice, step);
  }
  if (error != cudaSuccess || !sorts || choice.ranks) return error;
  return CudaSort(stream, job, workspace, workspace_bytes);
}

template cudaError_t CudaSelect(cudaStream_t, const SortJob<uint8_t>&, UsedLength, void*, size_t);
template cudaError_t CudaSelect(cudaStream_t, const SortJob<uint16_t>&, UsedLength, void*, size_t);
template cudaError_t CudaSelect(cudaStream_t, const SortJob<uint32_t>&, UsedLength, void*, size_t);
template cudaError_t CudaSelect(cudaStream_t, const SortJob<uint64_t>&, UsedLength, void*, size_t);

}  // namespace weir
