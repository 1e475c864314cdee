// Searching and checking offsets on a GPU. NVRTC gets this as text.

#include "kernels/sequences/offsets.h"
#include "kernels/specialized/cell_packs.cuh"

namespace weir {

__device__ __forceinline__ Segment FromLane(const Segment& segment, int lane) {
  return {__shfl_sync(~0U, segment.index, lane), __shfl_sync(~0U, segment.begin, lane),
          __shfl_sync(~0U, segment.length, lane)};
}

// The last segment that `is_early` holds for, or else the first. A whole warp calls it, and each
// round of loads leaves a 32nd of the segments.
template <typename Test>
__device__ __forceinline__ Segment LastSegment(const Offsets& offsets, Test is_early) {
  const int lane = threadIdx.x % kWarp;
  for (int64_t low = 0, count = offsets.segments;;) {
    const int64_t step = (count + kWarp - 1) / kWarp;
    const bool probes = lane * step < count;
    const Segment probe = offsets.Get(probes ? low + lane * step : low);
    const int found = kWarp - 1 - __clz(__ballot_sync(~0U, probes && is_early(probe)) | 1);
    if (step == 1) return FromLane(probe, found);
    low += found * step;
    count = min(step, count - found * step);
  }
}

// A whole block calls it, with a shared word for each warp. Thread 0 gets the answer.
__device__ __forceinline__ int64_t LeastInBlock(int64_t value, int64_t* shared_words) {
  for (int mask = 1; mask < kWarp; mask *= 2) value = min(value, __shfl_xor_sync(~0U, value, mask));
  if (threadIdx.x % kWarp == 0) shared_words[threadIdx.x / kWarp] = value;
  __syncthreads();
  for (int warp = 1; warp < blockDim.x / kWarp; ++warp) value = min(value, shared_words[warp]);
  return value;
}

}  // namespace weir
