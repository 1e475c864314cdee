// A warp solves for one band of 32 rows of one side. It takes out the earlier bands in order, as
// their warps finish them, so the timing changes no bit.

#include "kernels/solvers/substitution_cuda.h"

#include "kernels/launch.cuh"
#include "kernels/solvers/team.h"

namespace weir {
namespace {

constexpr int kBand = kWarpLanes;
constexpr int kSidesPerBlock = kThreads / kWarpLanes;

__host__ __device__ int Pieces(int count, int size) { return (count + size - 1) / size; }

// counters[0] hands out the work in the order in which blocks start, so a block waits only for
// those that are running. The others count each side's finished bands.
template <typename T, bool kIsUpper>
__global__ void __launch_bounds__(kThreads)
    SubstituteBands(const T* lu, int n, T* sides, int cols, int* counters) {
  __shared__ int ticket;
  if (threadIdx.x == 0) ticket = atomicAdd(counters, 1);
  __syncthreads();
  const int band = ticket / Pieces(cols, kSidesPerBlock);
  const int col = ticket % Pieces(cols, kSidesPerBlock) * kSidesPerBlock + threadIdx.x / kWarpLanes;
  if (col >= cols) return;
  const int lane = threadIdx.x % kWarpLanes;
  volatile int* const finished = counters + 1 + col;
  volatile T* const side = sides + int64_t{col} * n;
  // The upper triangle is a lower one, counted from its last row and column.
  const auto index = [n](int i) { return kIsUpper ? n - 1 - i : i; };
  const int row = min(band * kBand + lane, n - 1);
  T tile[kBand];
  const auto load_tile = [&](int first) {
#pragma unroll
    for (int k = 0; k < kBand; ++k) {
      tile[k] = lu[int64_t{index(min(first + k, n - 1))} * n + index(row)];
    }
  };
  const T diagonal = kIsUpper ? lu[int64_t{index(row)} * n + index(row)] : 1;
  const T reciprocal = 1 / diagonal;
  T rest = side[index(row)];
  T solved = 0;
  load_tile(0);
  for (int earlier = 0, seen = 0; earlier < band; ++earlier) {
    if (seen <= earlier) {
      while (seen <= earlier) seen = *finished;
      __threadfence();
    }
    solved = side[index(earlier * kBand + lane)];
    T sum = 0;
#pragma unroll
    for (int k = 0; k < kBand; ++k) sum = fma(tile[k], __shfl_sync(~0U, solved, k), sum);
    rest -= sum;
    load_tile((earlier + 1) * kBand);
  }
#pragma unroll
  for (int k = 0; k < kBand; ++k) {
    const T cell = __shfl_sync(~0U, kIsUpper ? Quotient(rest, diagonal, reciprocal) : rest, k);
    if (lane == k) solved = cell;
    if (lane > k) rest = fma(-tile[k], cell, rest);
  }
  if (band * kBand + lane < n) side[index(row)] = solved;
  __threadfence();
  __syncwarp();
  if (lane == 0) *finished = band + 1;
}

}  // namespace

template <typename T>
cudaError_t CudaSubstitute(cudaStream_t stream, const T* lu, int n, bool is_upper, T* sides,
                           int cols, int* counters) {
  const cudaError_t error = ZeroOnDevice(stream, counters, kSubstitutionCounters * sizeof(int));
  if (error != cudaSuccess) return error;
  return Launch(stream, is_upper ? SubstituteBands<T, true> : SubstituteBands<T, false>,
                Pieces(n, kBand) * Pieces(cols, kSidesPerBlock), kThreads, lu, n, sides, cols,
                counters);
}

template cudaError_t CudaSubstitute(cudaStream_t, const float*, int, bool, float*, int, int*);
template cudaError_t CudaSubstitute(cudaStream_t, const double*, int, bool, double*, int, int*);

}  // namespace weir
