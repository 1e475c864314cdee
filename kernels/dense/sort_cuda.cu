// Short lines are sorted in shared memory, several to a block. Longer ones are sorted so in *runs*,
// which are then merged. The longest go through CUB's stable radix sort all together, first by key
// and then by line, which fills the card however few they are.

#include <bit>
#include <cub/device/device_radix_sort.cuh>

#include "base/shape.h"
#include "kernels/await.cuh"
#include "kernels/dense/sort_cuda.h"
#include "kernels/launch.cuh"

namespace weir {
namespace {

constexpr int kSlots = 2048;
constexpr int kMostThreads = kSlots / 2;

// Each takes `span` slots, a power of two. If a line has several, they are left in the arrays.
struct Runs {
  Runs(const Lines& lines, void* workspace)
      : span(static_cast<int>(std::bit_ceil<uint64_t>(std::min<int64_t>(lines.length, kSlots)))),
        in_line(static_cast<int>(CeilDiv<int64_t>(lines.length, span))),
        count(lines.count * in_line),
        keys(static_cast<uint64_t*>(workspace)) {}

  size_t bytes() const {
    return in_line > 1 ? count * span * (sizeof *keys + sizeof(uint16_t)) : 0;
  }
  __device__ uint16_t* entrants() const { return reinterpret_cast<uint16_t*>(keys + count * span); }

  int span, in_line;
  int64_t count;
  uint64_t* keys;
};

// A bitonic network. A run's spare slots sort last.
template <typename Bits>
__global__ void __launch_bounds__(kMostThreads) SortRuns(SortJob<Bits> job, Runs runs) {
  __shared__ uint64_t keys[kSlots];
  __shared__ uint16_t positions[kSlots];
  AwaitEarlierKernels();
  const int64_t length = job.entrants().length;
  const int span = runs.span;
  const int64_t per_block = kSlots / span;
  for (int64_t first = blockIdx.x * per_block; first < runs.count; first += gridDim.x * per_block) {
    const int slots = static_cast<int>(scalar::Minimum(per_block, runs.count - first)) * span;
    const int64_t line = first / runs.in_line;
    const int start = static_cast<int>(first % runs.in_line) * span;
    for (int slot = threadIdx.x; slot < slots; slot += blockDim.x) {
      const int position = start + (slot & (span - 1));
      keys[slot] = position < length ? job.KeyOf(line + slot / span, position) : ~uint64_t{0};
      positions[slot] = position;
    }
    __syncthreads();
    for (int size = 2; size <= span; size *= 2) {
      for (int stride = size / 2; stride > 0; stride /= 2) {
        for (int pair = threadIdx.x; pair < slots / 2; pair += blockDim.x) {
          const int low = 2 * pair - (pair & (stride - 1));
          const int high = low + stride;
          const uint64_t low_key = keys[low];
          const uint64_t high_key = keys[high];
          const uint16_t low_position = positions[low];
          const uint16_t high_position = positions[high];
          const bool rises =
              low_key != high_key ? low_key < high_key : low_position < high_position;
          if (rises == (size == span || (low & size) == 0)) continue;
          keys[low] = high_key;
          keys[high] = low_key;
          positions[low] = high_position;
          positions[high] = low_position;
        }
        __syncthreads();
      }
    }
    // For the next lines a thread fills the slots that it reads here, so no barrier is needed.
    for (int slot = threadIdx.x; slot < slots; slot += blockDim.x) {
      if (runs.in_line > 1) {
        runs.keys[first * span + slot] = keys[slot];
        runs.entrants()[first * span + slot] = positions[slot];
      } else if (const int rank = slot & (span - 1); rank < job.kept) {
        job.Emit(line + slot / span, rank, positions[slot]);
      }
    }
  }
}

// A cell's rank is its own in its run, and the number that come before it in each of the others.
template <typename Bits>
__global__ void __launch_bounds__(kThreads) MergeRuns(SortJob<Bits> job, Runs runs) {
  constexpr int kMostRuns = kLongestMergedLine / kSlots;
  AwaitEarlierKernels();
  for (int64_t slot = GridThread(); slot < runs.count * kSlots; slot += GridThreads()) {
    const int64_t line = slot / kSlots / runs.in_line;
    const int own = static_cast<int>(slot / kSlots % runs.in_line);
    const uint64_t key = runs.keys[slot];
    const auto comes_before = [&](int run, int place) {
      if (run >= runs.in_line || run == own) return false;
      const uint64_t other = runs.keys[(line * runs.in_line + run) * kSlots + place];
      return other < key || (other == key && run < own);
    };
    // The searches go side by side, so that their loads overlap.
    int before[kMostRuns] = {};
    for (int step = kSlots / 2; step > 0; step /= 2) {
      for (int run = 0; run < kMostRuns; ++run)
        before[run] += comes_before(run, before[run] + step - 1) ? step : 0;
    }
    int rank = static_cast<int>(slot % kSlots);
    for (int run = 0; run < kMostRuns; ++run)
      rank += before[run] + (comes_before(run, before[run]) ? 1 : 0);
    if (rank < job.kept) job.Emit(line, rank, runs.entrants()[slot]);
  }
}

template <typename Bits>
__global__ void KeyByCell(SortJob<Bits> job, uint64_t* keys, uint32_t* offsets) {
  const Lines lines = job.entrants();
  for (int64_t i = GridThread(); i < lines.cells(); i += GridThreads()) {
    keys[i] = job.KeyOf(lines.LineAt(i), lines.PositionAt(i));
    offsets[i] = static_cast<uint32_t>(i);
  }
}

__global__ void KeyByLine(Lines lines, uint64_t* keys, const uint32_t* offsets) {
  for (int64_t i = GridThread(); i < lines.cells(); i += GridThreads()) {
    keys[i] = lines.LineAt(offsets[i]);
  }
}

template <typename Bits>
__global__ void EmitRanked(SortJob<Bits> job, const uint32_t* offsets) {
  const Lines lines = job.entrants();
  const Lines results = job.results();
  for (int64_t i = GridThread(); i < results.cells(); i += GridThreads()) {
    const int64_t line = results.LineAt(i);
    const int64_t rank = results.PositionAt(i);
    job.Emit(line, rank, lines.PositionAt(offsets[line * lines.length + rank]));
  }
}

// The workspace starts with two arrays of keys and two of offsets, and the rest is CUB's. This is
// the length that keeps each of them aligned.
size_t ArrayLength(const Lines& lines) { return (lines.cells() + 63) / 64 * 64; }
size_t ArrayBytes(const Lines& lines) {
  return 2 * ArrayLength(lines) * (sizeof(uint64_t) + sizeof(uint32_t));
}

template <typename Bits>
cudaError_t SortLongLines(cudaStream_t stream, const SortJob<Bits>& job, void* workspace,
                          size_t workspace_bytes) {
  const Lines lines = job.entrants();
  const size_t length = ArrayLength(lines);
  auto* const key_arrays = static_cast<uint64_t*>(workspace);
  auto* const offset_arrays = reinterpret_cast<uint32_t*>(key_arrays + 2 * length);
  cub::DoubleBuffer<uint64_t> keys(key_arrays, key_arrays + length);
  cub::DoubleBuffer<uint32_t> offsets(offset_arrays, offset_arrays + length);
  const auto sort = [&](int bits) {
    if (const cudaError_t error = cudaGetLastError(); error != cudaSuccess) return error;
    size_t bytes = workspace_bytes - ArrayBytes(lines);
    return cub::DeviceRadixSort::SortPairs(offset_arrays + 2 * length, bytes, keys, offsets,
                                           static_cast<int>(lines.cells()), 0, bits, stream);
  };

  const unsigned blocks = BlocksFor(lines.cells());
  KeyByCell<<<blocks, kThreads, 0, stream>>>(job, keys.Current(), offsets.Current());
  cudaError_t error = sort(8 * sizeof(Bits));
  if (error == cudaSuccess && lines.count > 1) {
    KeyByLine<<<blocks, kThreads, 0, stream>>>(lines, keys.Current(), offsets.Current());
    error = sort(std::bit_width(static_cast<uint64_t>(lines.count - 1)));
  }
  if (error != cudaSuccess) return error;
  EmitRanked<<<BlocksFor(job.results().cells()), kThreads, 0, stream>>>(job, offsets.Current());
  return cudaGetLastError();
}

}  // namespace

cudaError_t CudaSortBytes(const Lines& entrants, size_t& workspace_bytes) {
  workspace_bytes = Runs(entrants, nullptr).bytes();
  if (entrants.length <= kLongestMergedLine) return cudaSuccess;
  // Asked about all 64 bits, since fewer never need more.
  cub::DoubleBuffer<uint64_t> keys;
  cub::DoubleBuffer<uint32_t> offsets;
  const cudaError_t error = cub::DeviceRadixSort::SortPairs(nullptr, workspace_bytes, keys, offsets,
                                                            static_cast<int>(entrants.cells()));
  workspace_bytes += ArrayBytes(entrants);
  return error;
}

template <typename Bits>
cudaError_t CudaSort(cudaStream_t stream, const SortJob<Bits>& job, void* workspace,
                     size_t workspace_bytes) {
  const Lines lines = job.entrants();
  if (lines.length > kLongestMergedLine)
    return SortLongLines(stream, job, workspace, workspace_bytes);
  const Runs runs(lines, workspace);
  const cudaError_t error =
      Launch<Start::kEarly>(stream, SortRuns<Bits>, BlocksFor(runs.count, kSlots / runs.span),
                            std::max(kThreads, runs.span / 2), job, runs);
  if (error != cudaSuccess || runs.in_line == 1) return error;
  return Launch<Start::kEarly>(stream, MergeRuns<Bits>, BlocksFor(runs.count * kSlots), kThreads,
                               job, runs);
}

template cudaError_t CudaSort(cudaStream_t, const SortJob<uint8_t>&, void*, size_t);
template cudaError_t CudaSort(cudaStream_t, const SortJob<uint16_t>&, void*, size_t);
template cudaError_t CudaSort(cudaStream_t, const SortJob<uint32_t>&, void*, size_t);
template cudaError_t CudaSort(cudaStream_t, const SortJob<uint64_t>&, void*, size_t);

}  // namespace weir
