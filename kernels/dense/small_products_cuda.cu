#include <cub/block/block_reduce.cuh>

#include "kernels/dense/small_products_cuda.h"
#include "kernels/launch.cuh"

namespace weir {
namespace {

// A block for each product, and a thread for each cell.
template <typename T>
__global__ void MultiplyEach(const __grid_constant__ Table<SmallProduct> table) {
  const auto& [a, b, c, m, n, k, flip_a, flip_b] = table.items[blockIdx.x];
  for (int cell = threadIdx.x; cell < m * n; cell += blockDim.x) {
    const int row = cell / n;
    const int col = cell % n;
    T sum = 0;
    for (int i = 0; i < k; ++i) {
      sum = fma(static_cast<const T*>(a)[flip_a ? i * m + row : row * k + i],
                static_cast<const T*>(b)[flip_b ? col * k + i : i * n + col], sum);
    }
    static_cast<T*>(c)[cell] = sum;
  }
}

template <typename T>
__global__ void DotParts(const __grid_constant__ Table<SmallProduct> table, double* parts) {
  const SmallProduct& dot = table.items[blockIdx.y];
  double sum = 0;
#pragma unroll 8
  for (int64_t i = GridThread(); i < dot.k; i += kDotParts * kThreads) {
    sum =
        fma(double{static_cast<const T*>(dot.a)[i]}, double{static_cast<const T*>(dot.b)[i]}, sum);
  }
  sum = cub::BlockReduce<double, kThreads>().Sum(sum);
  if (threadIdx.x == 0) parts[blockIdx.y * kDotParts + blockIdx.x] = sum;
}

template <typename T>
__global__ void JoinDots(const __grid_constant__ Table<SmallProduct> table, const double* parts) {
  const double sum =
      cub::BlockReduce<double, kDotParts>().Sum(parts[blockIdx.x * kDotParts + threadIdx.x]);
  if (threadIdx.x == 0) *static_cast<T*>(table.items[blockIdx.x].c) = sum;
}

constexpr int kWarp = 32;

// A warp for each row.
template <typename T>
__global__ void MatVec(const SmallProduct product) {
  const int row = GridThread() / kWarp;
  if (row >= product.m) return;
  const T* const a = static_cast<const T*>(product.a) + row * product.k;
  T sum = 0;
#pragma unroll 4
  for (int i = threadIdx.x % kWarp; i < product.k; i += kWarp)
    sum = fma(a[i], static_cast<const T*>(product.b)[i], sum);
  for (int offset = kWarp / 2; offset > 0; offset /= 2) sum += __shfl_xor_sync(~0U, sum, offset);
  if (threadIdx.x % kWarp == 0) static_cast<T*>(product.c)[row] = sum;
}

}  // namespace

cudaError_t CudaDots(cudaStream_t stream, const SmallProduct* products, size_t count,
                     size_t cell_bytes, double* parts) {
  const auto split = cell_bytes == 4 ? DotParts<float> : DotParts<double>;
  const auto join = cell_bytes == 4 ? JoinDots<float> : JoinDots<double>;
  return ForEachTable(products, count, [&](const Table<SmallProduct>& table, unsigned size) {
    split<<<dim3(kDotParts, size), kThreads, 0, stream>>>(table, parts);
    join<<<size, kDotParts, 0, stream>>>(table, parts);
  });
}

cudaError_t CudaMatVec(cudaStream_t stream, const SmallProduct& product, size_t cell_bytes) {
  const auto kernel = cell_bytes == 4 ? MatVec<float> : MatVec<double>;
  kernel<<<BlocksFor(int64_t{product.m} * kWarp), kThreads, 0, stream>>>(product);
  return cudaGetLastError();
}

cudaError_t CudaSmallProducts(cudaStream_t stream, const SmallProduct* products, size_t count,
                              size_t cell_bytes) {
  const auto kernel = cell_bytes == 4 ? MultiplyEach<float> : MultiplyEach<double>;
  return ForEachTable(products, count, [&](const Table<SmallProduct>& table, unsigned size) {
    kernel<<<size, kThreads, 0, stream>>>(table);
  });
}

}  // namespace weir
