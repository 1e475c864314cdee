// Short lines are sorted in shared memory, several to a block. Long ones go through CUB's stable
// radix sort all together, first by key and then by line, which fills the card however few they
// are.

#include <bit>
#include <cub/device/device_radix_sort.cuh>

#include "kernels/await.cuh"
#include "kernels/dense/sort_cuda.h"
#include "kernels/launch.cuh"

namespace weir {
namespace {

constexpr int kSlots = kLongestShortLine;

// A bitonic network. Each line takes `span` slots, a power of two, and its spare ones sort last.
template <typename Bits>
__global__ void __launch_bounds__(kThreads) SortShortLines(SortJob<Bits> job, int span) {
  __shared__ uint64_t keys[kSlots];
  __shared__ uint16_t positions[kSlots];
  AwaitEarlierKernels();
  const Lines lines = job.entrants();
  const int64_t per_block = kSlots / span;
  for (int64_t first = blockIdx.x * per_block; first < lines.count;
       first += gridDim.x * per_block) {
    const int slots = static_cast<int>(scalar::Minimum(per_block, lines.count - first)) * span;
    for (int slot = threadIdx.x; slot < slots; slot += kThreads) {
      const int position = slot & (span - 1);
      keys[slot] =
          position < lines.length ? job.KeyOf(first + slot / span, position) : ~uint64_t{0};
      positions[slot] = position;
    }
    __syncthreads();
    for (int size = 2; size <= span; size *= 2) {
      for (int stride = size / 2; stride > 0; stride /= 2) {
        for (int pair = threadIdx.x; pair < slots / 2; pair += kThreads) {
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
    for (int slot = threadIdx.x; slot < slots; slot += kThreads) {
      const int rank = slot & (span - 1);
      if (rank < job.kept) job.Emit(first + slot / span, rank, positions[slot]);
    }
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
  workspace_bytes = 0;
  if (entrants.length <= kSlots) return cudaSuccess;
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
  if (lines.length > kSlots) return SortLongLines(stream, job, workspace, workspace_bytes);
  const int span = static_cast<int>(std::bit_ceil(static_cast<uint64_t>(lines.length)));
  return Launch<Start::kEarly>(stream, SortShortLines<Bits>, BlocksFor(lines.count, kSlots / span),
                               kThreads, job, span);
}

template cudaError_t CudaSort(cudaStream_t, const SortJob<uint8_t>&, void*, size_t);
template cudaError_t CudaSort(cudaStream_t, const SortJob<uint16_t>&, void*, size_t);
template cudaError_t CudaSort(cudaStream_t, const SortJob<uint32_t>&, void*, size_t);
template cudaError_t CudaSort(cudaStream_t, const SortJob<uint64_t>&, void*, size_t);

}  // namespace weir
