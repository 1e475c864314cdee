#include "kernels/launch.cuh"
#include "kernels/solvers/checks_cuda.h"
#include "kernels/solvers/pivot.h"

namespace weir {
namespace {

constexpr int kWarp = 32;

template <typename T>
__global__ void FlagNonFinite(const T* cells, int64_t count, int64_t* flag, Batch batch) {
  cells += blockIdx.y * count;
  flag += blockIdx.y * batch.verdict_words;
  for (int64_t i = GridThread(); i < count; i += GridThreads()) {
    if (!isfinite(cells[i])) *flag = 1;
  }
}

// A warp for each pivot.
template <typename T>
__global__ void FindLostPivot(const T* lu, int64_t n, int64_t* from_end, Batch batch) {
  lu += blockIdx.y * n * n;
  from_end += blockIdx.y * batch.verdict_words;
  for (int64_t k = GridThread() / kWarp; k < n; k += GridThreads() / kWarp) {
    T subtracted = 0;
    for (int64_t j = threadIdx.x % kWarp; j < k; j += kWarp) {
      subtracted += fabs(lu[j * n + k] * lu[k * n + j]);
    }
    for (int offset = kWarp / 2; offset > 0; offset /= 2) {
      subtracted += __shfl_xor_sync(~0U, subtracted, offset);
    }
    if (threadIdx.x % kWarp == 0 && IsLostPivot(lu[k * n + k], subtracted)) {
      atomicMax(reinterpret_cast<long long*>(from_end), n - k);
    }
  }
}

__global__ void ClampPivots(int* pivots, int n) {
  pivots += blockIdx.y * n;
  for (int64_t k = GridThread(); k < n; k += GridThreads()) {
    if (pivots[k] < 1 || pivots[k] > n) pivots[k] = k + 1;
  }
}

template <typename T>
__global__ void ListArrays(T** list, T* first, int64_t cells, Batch batch) {
  for (int64_t i = GridThread(); i < batch.count; i += GridThreads()) list[i] = first + i * cells;
}

}  // namespace

template <typename T>
cudaError_t CudaFlagNonFinite(cudaStream_t stream, const T* cells, int64_t count, int64_t* flag,
                              Batch batch) {
  FlagNonFinite<<<dim3(BlocksFor(count), batch.count), kThreads, 0, stream>>>(cells, count, flag,
                                                                              batch);
  return cudaGetLastError();
}

template <typename T>
cudaError_t CudaFindLostPivot(cudaStream_t stream, const T* lu, int64_t n, int64_t* from_end,
                              Batch batch) {
  FindLostPivot<<<dim3(BlocksFor(n * kWarp), batch.count), kThreads, 0, stream>>>(lu, n, from_end,
                                                                                  batch);
  return cudaGetLastError();
}

cudaError_t CudaClampPivots(cudaStream_t stream, int* pivots, int n, Batch batch) {
  ClampPivots<<<dim3(BlocksFor(n), batch.count), kThreads, 0, stream>>>(pivots, n);
  return cudaGetLastError();
}

template <typename T>
cudaError_t CudaListArrays(cudaStream_t stream, T** list, T* first, int64_t cells, Batch batch) {
  ListArrays<<<BlocksFor(batch.count), kThreads, 0, stream>>>(list, first, cells, batch);
  return cudaGetLastError();
}

template cudaError_t CudaFlagNonFinite(cudaStream_t, const float*, int64_t, int64_t*, Batch);
template cudaError_t CudaFindLostPivot(cudaStream_t, const float*, int64_t, int64_t*, Batch);
template cudaError_t CudaListArrays(cudaStream_t, float**, float*, int64_t, Batch);
template cudaError_t CudaFlagNonFinite(cudaStream_t, const double*, int64_t, int64_t*, Batch);
template cudaError_t CudaFindLostPivot(cudaStream_t, const double*, int64_t, int64_t*, Batch);
template cudaError_t CudaListArrays(cudaStream_t, double**, double*, int64_t, Batch);

}  // namespace weir
