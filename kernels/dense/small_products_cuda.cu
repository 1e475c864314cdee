
#include "kernels/await.cuh"
#include "kernels/dense/small_products_cuda.h"
#include "kernels/launch.cuh"

namespace weir {
namespace {

// The terms are added in runs, which a tile's slices take in turn. A tiny product has one for each.
constexpr int kRun = 16;
constexpr int kSlices = 16;

// A block for each product, and a thread for each cell.
template <typename T>
__global__ void MultiplyEach(const __grid_constant__ Table<SmallProduct> table) {
  const auto& [a, b, c, m, n, k, flip_a, flip_b] = table.items[blockIdx.x];
  for (int cell = threadIdx.x; cell < m * n; cell += blockDim.x) {
    const int row = cell / n;
    const int col = cell % n;
    T sum = 0;
    for (int first = 0; first < k; first += kRun) {
      T run = 0;
      for (int i = first; i < min(first + kRun, k); ++i) {
        run = fma(static_cast<const T*>(a)[flip_a ? i * m + row : row * k + i],
                  static_cast<const T*>(b)[flip_b ? col * k + i : i * n + col], run);
      }
      sum += run;
    }
    static_cast<T*>(c)[cell] = sum;
  }
}

// A block for each tile of the result. The time goes to waiting for loads, so its warps share out
// the inner size, and each starts a whole run of loads at once. Their sums are added in order.
template <typename T, int kRows>
__global__ void __launch_bounds__(kTileCols* kSlices) MultiplyTiles(const SmallProduct product) {
  __shared__ T parts[kSlices][kRows][kTileCols];
  AwaitEarlierKernels();
  LetNextKernelStart();
  const auto [a, b, c, m, n, k, flip_a, flip_b] = product;
  const int lane = threadIdx.x % kTileCols;
  const int slice = threadIdx.x / kTileCols;
  const int top = blockIdx.x * kRows;
  const int col = blockIdx.y * kTileCols + lane;
  // Past an edge it computes the last row or column again.
  const T* const column = static_cast<const T*>(b) + min(col, n - 1) * (flip_b ? k : 1);
  const int b_step = flip_b ? 1 : n;
  const int a_step = flip_a ? m : 1;
  T sums[kRows] = {};
  for (int first = slice * kRun; first < k; first += kSlices * kRun) {
    T lefts[kRows] = {};  // A lane holds one cell of each row's run.
    T factors[kRun] = {};
    const int own = first + lane % kRun;
    for (int r = 0; r < kRows; ++r) {
      const int start = min(top + r, m - 1) * (flip_a ? 1 : k);
      if (own < k) lefts[r] = static_cast<const T*>(a)[start + own * a_step];
    }
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      if (first + i < k) factors[i] = column[(first + i) * b_step];
    }
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      for (int r = 0; r < kRows; ++r)
        sums[r] = fma(__shfl_sync(~0U, lefts[r], i), factors[i], sums[r]);
    }
  }
  for (int r = 0; r < kRows; ++r) parts[slice][r][lane] = sums[r];
  __syncthreads();
  if (slice >= kRows || top + slice >= m || col >= n) return;
  T total = 0;
  for (int s = 0; s < kSlices; ++s) total += parts[s][slice][lane];
  static_cast<T*>(c)[(top + slice) * n + col] = total;
}

template <typename T, int kRows>
cudaError_t LaunchTiles(cudaStream_t stream, const SmallProduct& product) {
  return Launch<Start::kEarly>(stream, MultiplyTiles<T, kRows>,
                               dim3(BlocksFor(product.m, kRows), BlocksFor(product.n, kTileCols)),
                               kTileCols * kSlices, product);
}

}  // namespace

template <typename T>
cudaError_t CudaSmallProduct(cudaStream_t stream, const SmallProduct& product) {
  // Lower tiles end sooner, as long as there are multiprocessors to spare. The sums are the same.
  constexpr unsigned kFewTiles = 64;
  const bool are_few =
      BlocksFor(product.m, kTileRows) * BlocksFor(product.n, kTileCols) <= kFewTiles;
  return are_few ? LaunchTiles<T, kTileRows / 2>(stream, product)
                 : LaunchTiles<T, kTileRows>(stream, product);
}

template <typename T>
cudaError_t CudaSmallProducts(cudaStream_t stream, const SmallProduct* products, size_t count) {
  const auto kernel = MultiplyEach<T>;
  return ForEachTable(products, count, [&](const Table<SmallProduct>& table, unsigned size) {
    return Launch(stream, kernel, size, kThreads, table);
  });
}

template cudaError_t CudaSmallProduct<float>(cudaStream_t, const SmallProduct&);
template cudaError_t CudaSmallProduct<double>(cudaStream_t, const SmallProduct&);
template cudaError_t CudaSmallProducts<float>(cudaStream_t, const SmallProduct*, size_t);
template cudaError_t CudaSmallProducts<double>(cudaStream_t, const SmallProduct*, size_t);

}  // namespace weir
