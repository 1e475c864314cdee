#include "kernels/solvers/householder_cuda.h"

#include "kernels/launch.cuh"

namespace weir {
namespace {

constexpr int kWarp = 32;
constexpr int kWarps = 16;

// Over [begin, end). Every lane of the warp gets the same bits.
template <typename T>
__device__ double WarpDot(const T* a, const T* b, int begin, int end) {
  double sum = 0;
  for (int i = begin + threadIdx.x % kWarp; i < end; i += kWarp) {
    sum += static_cast<double>(a[i]) * b[i];
  }
  for (int offset = kWarp / 2; offset > 0; offset /= 2) sum += __shfl_xor_sync(~0U, sum, offset);
  return sum;
}

// Step k reflects in the vector that is column k below the diagonal, and `head` on it. Each warp
// works that out for itself, and then takes its share of the later columns.
template <typename T>
__global__ void __launch_bounds__(kWarps* kWarp) Triangulate(T* cells, int rows, int n, int cols) {
  const int warp = threadIdx.x / kWarp;
  const int lane = threadIdx.x % kWarp;
  for (int k = 0; k < n; ++k) {
    T* const pivot = cells + int64_t{k} * rows;
    const double old_diagonal = pivot[k];
    const double norm = sqrt(old_diagonal * old_diagonal + WarpDot(pivot, pivot, k + 1, rows));
    const double diagonal = -copysign(norm, old_diagonal);
    const double head = old_diagonal - diagonal;
    for (int col = k + 1 + warp; col < cols && norm > 0; col += kWarps) {
      T* const column = cells + int64_t{col} * rows;
      const double top = column[k];
      const double weight = (head * top + WarpDot(pivot, column, k + 1, rows)) / (diagonal * head);
      __syncwarp();  // Every lane has read the top.
      if (lane == 0) column[k] = static_cast<T>(top + weight * head);
      for (int i = k + 1 + lane; i < rows; i += kWarp) {
        column[i] = static_cast<T>(column[i] + weight * pivot[i]);
      }
    }
    __syncthreads();
    if (threadIdx.x == 0) pivot[k] = static_cast<T>(diagonal);
  }
}

}  // namespace

template <typename T>
cudaError_t CudaSmallQr(cudaStream_t stream, T* cells, int rows, int n, int cols) {
  Triangulate<<<1, kWarps * kWarp, 0, stream>>>(cells, rows, n, cols);
  return cudaGetLastError();
}

template cudaError_t CudaSmallQr(cudaStream_t, float*, int, int, int);
template cudaError_t CudaSmallQr(cudaStream_t, double*, int, int, int);

}  // namespace weir
