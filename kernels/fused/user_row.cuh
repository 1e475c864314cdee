// The kernels around a user's row body. NVRTC gets this as text, after T, kSides and kScalars, and
// before Body is defined.

#include "base/reducers.h"
#include "kernels/await.cuh"

namespace weir {

constexpr int kWarp = 32;

struct SideInput {
  T operator()(int64_t row, int64_t col) const { return cells[row * cols + col]; }

  const T* cells;
  int64_t rows, cols;
};

enum Mode : int64_t { kStore, kSumEachRow, kSumEachCol };

struct Arguments {
  Mode mode;
  int64_t row_offset, width, warps;
  T* result;
  double* partials;              // A row of sums for each warp.
  const double* device_scalars;  // If not null, in place of `scalars`.
  SideInput x;
  SideInput sides[kSides + 1];
  double scalars[kScalars + 1];
};

struct EachColumn {
  template <typename R, typename F>
  T Fold(F f) const {
    auto state = R::Start();
    for (int64_t j = threadIdx.x % kWarp; j < cols; j += kWarp) R::Add(state, f(j), j);
    for (int mask = 1; mask < kWarp; mask *= 2) {
      state = R::Merge(state, __shfl_xor_sync(~0U, state, mask));
    }
    return R::Finish(state, cols);
  }
  template <typename F>
  T Sum(F f) const {
    return Fold<reducer::Total<T>>(f);
  }
  template <typename F>
  T Min(F f) const {
    return Fold<reducer::Min<T>>(f);
  }
  template <typename F>
  T Max(F f) const {
    return Fold<reducer::Max<T>>(f);
  }

  int64_t cols;
};

template <typename Body>
__device__ void RunRows(const Arguments& a, Body body) {
  const int lane = threadIdx.x % kWarp;
  const int64_t warp = (int64_t{blockIdx.x} * blockDim.x + threadIdx.x) / kWarp;
  if (warp >= a.warps) return;
  T scalars[kScalars + 1];
  for (int i = 0; i < kScalars; ++i)
    scalars[i] = a.device_scalars != nullptr ? a.device_scalars[i] : a.scalars[i];
  double* const sums = a.partials + warp * a.width;
  for (int64_t j = lane; a.mode == kSumEachCol && j < a.width; j += kWarp) sums[j] = 0;
  for (int64_t row = warp; row < a.x.rows; row += a.warps) {
    const auto cell = body(a.x.cells + row * a.x.cols, a.x.cols, a.sides, scalars,
                           a.row_offset + row, EachColumn{a.x.cols});
    if (a.mode == kSumEachRow) {
      const T sum = EachColumn{a.width}.Sum(cell);
      if (lane == 0) a.result[row] = sum;
      continue;
    }
    for (int64_t j = lane; j < a.width; j += kWarp) {
      const T value = cell(j);
      if (a.mode == kStore) {
        a.result[row * a.width + j] = value;
      } else {
        sums[j] += value;
      }
    }
  }
}

// A warp for each column.
extern "C" __global__ void weir_join(const Arguments a) {
  AwaitEarlierKernels();
  const int64_t step = int64_t{gridDim.x} * blockDim.x / kWarp;
  for (int64_t j = (int64_t{blockIdx.x} * blockDim.x + threadIdx.x) / kWarp; j < a.width;
       j += step) {
    double sum = 0;
    for (int64_t warp = threadIdx.x % kWarp; warp < a.warps; warp += kWarp) {
      sum += a.partials[warp * a.width + j];
    }
    for (int mask = 1; mask < kWarp; mask *= 2) sum += __shfl_xor_sync(~0U, sum, mask);
    if (threadIdx.x % kWarp == 0) a.result[j] = sum;
  }
}

}  // namespace weir
