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

}  // namespace

cudaError_t CudaSmallProducts(cudaStream_t stream, const SmallProduct* products, size_t count,
                              size_t cell_bytes) {
  const auto kernel = cell_bytes == 4 ? MultiplyEach<float> : MultiplyEach<double>;
  return ForEachTable(products, count, [&](const Table<SmallProduct>& table, unsigned size) {
    kernel<<<size, kThreads, 0, stream>>>(table);
  });
}

}  // namespace weir
