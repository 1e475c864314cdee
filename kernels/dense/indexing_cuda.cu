#include "kernels/await.cuh"
#include "kernels/dense/indexing_loops.h"
#include "kernels/for_each.cuh"

namespace weir {
namespace {

__device__ void CheckInBlock(const ReadBadIndex& check) {
  if (threadIdx.x == 0) *check.from_end = 0;
  __syncthreads();
  const IndexList& indices = check.indices;
  int64_t from_end = 0;
#pragma unroll 8
  for (int64_t i = threadIdx.x; i < indices.count; i += kThreads)
    from_end = max(from_end, indices.Allows(indices[i]) ? 0 : indices.count - i);
  if (from_end != 0) RaiseTo(check.from_end, from_end);
  if (__syncthreads_or(from_end != 0) && threadIdx.x == 0) check(0, 0);
}

template <typename Body>
__global__ void RunLoopAndCheck(int64_t count, int64_t cols, Body body, ReadBadIndex check) {
  AwaitEarlierKernels();
  if (count <= 1 << 20) LetNextKernelStart();
  if (blockIdx.x == 0) return CheckInBlock(check);
  for (int64_t i = GridThread() - kThreads; i < count; i += GridThreads() - kThreads) {
    const int64_t row = i / cols;
    body(row, i - row * cols);
  }
}

}  // namespace

template <typename Body>
cudaError_t CudaForEachAndCheck(cudaStream_t stream, int64_t rows, int64_t cols, const Body& body,
                                const ReadBadIndex& check) {
  return Launch<Start::kEarly>(stream, RunLoopAndCheck<Body>, 1 + BlocksFor(rows * cols), kThreads,
                               rows * cols, cols, body, check);
}

#define WEIR_CUDA_INDEXING(Body)                                                        \
  WEIR_CUDA_LOOP(Body);                                                                 \
  template cudaError_t CudaForEachAndCheck(cudaStream_t, int64_t, int64_t, const Body&, \
                                           const ReadBadIndex&)

WEIR_CUDA_LOOP(FindBadIndex);
WEIR_CUDA_LOOP(ReadBadIndex);
WEIR_CUDA_INDEXING(FindLastIndex);
WEIR_CUDA_LOOP(SwapWords<uint8_t>);
WEIR_CUDA_LOOP(SwapWords<uint16_t>);
WEIR_CUDA_LOOP(SwapWords<uint32_t>);
WEIR_CUDA_LOOP(SwapWords<uint64_t>);
WEIR_CUDA_LOOP(SwapWords<uint4>);
WEIR_CUDA_INDEXING(GatherWords<uint8_t>);
WEIR_CUDA_INDEXING(GatherWords<uint16_t>);
WEIR_CUDA_INDEXING(GatherWords<uint32_t>);
WEIR_CUDA_INDEXING(GatherWords<uint64_t>);
WEIR_CUDA_INDEXING(GatherWords<uint4>);
WEIR_CUDA_LOOP(ReverseWords<uint8_t>);
WEIR_CUDA_LOOP(ReverseWords<uint16_t>);
WEIR_CUDA_LOOP(ReverseWords<uint32_t>);
WEIR_CUDA_LOOP(ReverseWords<uint64_t>);
WEIR_CUDA_LOOP(ReverseWords<uint4>);
WEIR_CUDA_INDEXING(EncodeCells<uint8_t>);
WEIR_CUDA_INDEXING(EncodePacks<uint8_t>);
WEIR_CUDA_INDEXING(EncodeCells<uint16_t>);
WEIR_CUDA_INDEXING(EncodePacks<uint16_t>);
WEIR_CUDA_INDEXING(EncodeCells<uint32_t>);
WEIR_CUDA_INDEXING(EncodePacks<uint32_t>);
WEIR_CUDA_INDEXING(EncodeCells<uint64_t>);
WEIR_CUDA_INDEXING(EncodePacks<uint64_t>);

}  // namespace weir
