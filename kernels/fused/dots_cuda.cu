#include "kernels/fused/dots_cuda.h"

#include "kernels/fused/trees.cuh"
#include "kernels/launch.cuh"

namespace weir {
namespace {

template <typename T>
__global__ void AddStreams(const __grid_constant__ Table<DotProduct<T>> table, DotOrder order,
                           T* partials) {
  using R = reducer::Dot<T>;
  __shared__ T shared[kDotStreams];
  const DotProduct<T> dot = table.items[blockIdx.y];
  const int64_t first = FirstRowOf(GridThread(), order.length, order.across);
  const int64_t end = min(first + order.length * order.across, order.size);
  T sum = R::Start();
#pragma unroll 8
  for (int64_t i = first; i < end; i += order.across) sum = fma(dot.a[i], dot.b[i], sum);
  sum = AcrossGroups<R>(sum, 1, kDotStreams, shared);
  if (threadIdx.x > 0) return;
  if (order.parts == 1) {
    *dot.result = R::Finish(sum, order.size);
  } else {
    partials[blockIdx.y * order.parts + blockIdx.x] = sum;
  }
}

template <typename T>
__global__ void JoinParts(const __grid_constant__ Table<DotProduct<T>> table, DotOrder order,
                          const T* partials) {
  using R = reducer::Dot<T>;
  __shared__ T shared[kDotStreams];
  const T sum = AcrossParts<R>(order.parts, 1, kDotStreams, shared, [&](int64_t part) {
    return partials[blockIdx.x * order.parts + part];
  });
  if (threadIdx.x == 0) *table.items[blockIdx.x].result = R::Finish(sum, order.size);
}

}  // namespace

template <typename T>
cudaError_t CudaDots(cudaStream_t stream, const DotProduct<T>* dots, size_t count,
                     const DotOrder& order, T* partials) {
  return ForEachTable(dots, count, [&](const Table<DotProduct<T>>& table, unsigned size) {
    const cudaError_t error =
        Launch(stream, AddStreams<T>, dim3(order.parts, size), kDotStreams, table, order, partials);
    if (error != cudaSuccess || order.parts == 1) return error;
    return Launch(stream, JoinParts<T>, size, kDotStreams, table, order, partials);
  });
}

template cudaError_t CudaDots(cudaStream_t, const DotProduct<float>*, size_t, const DotOrder&,
                              float*);
template cudaError_t CudaDots(cudaStream_t, const DotProduct<double>*, size_t, const DotOrder&,
                              double*);

}  // namespace weir
