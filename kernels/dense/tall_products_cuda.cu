// A block copies a piece of each operand to shared memory, waits, and multiplies. The other blocks
// of its multiprocessor compute while it waits.

#include <cuda_pipeline_primitives.h>

#include "kernels/dense/tall_products_cuda.h"
#include "kernels/launch.cuh"

namespace weir {
namespace {

constexpr int kBlock = 128;

// Calls `body` with this thread's share of the numbers below kCount.
template <int kCount, typename Body>
__device__ void ShareOut(Body body) {
#pragma unroll
  for (int i = 0; i < kCount / kBlock; ++i) body(i * kBlock + static_cast<int>(threadIdx.x));
}

template <typename Cells>
__device__ void CopyOrZero(float* to, const float* from, bool exists) {
  if (exists) {
    __pipeline_memcpy_async(to, from, sizeof(Cells));
  } else {
    *reinterpret_cast<Cells*>(to) = Cells{};
  }
}

__device__ void AwaitCopies() {
  __pipeline_commit();
  __pipeline_wait_prior(0);
  __syncthreads();
}

// A thread's 8 cells of a row of kLength: four from each half, so that neighbours read end to end.
template <int kLength>
struct Eight {
  __device__ Eight(const float* row, int position) {
    *reinterpret_cast<float4*>(cells) = *reinterpret_cast<const float4*>(row + Col(position, 0));
    *reinterpret_cast<float4*>(cells + 4) =
        *reinterpret_cast<const float4*>(row + Col(position, 4));
  }
  __device__ static int Col(int position, int i) {
    return i / 4 * (kLength / 2) + position * 4 + i % 4;
  }

  __device__ void AddTo(float (&sums)[8], float factor) const {
#pragma unroll
    for (int i = 0; i < 8; ++i) sums[i] = fmaf(factor, cells[i], sums[i]);
  }

  alignas(16) float cells[8];
};

__device__ void StoreFour(float* to, const float* from) {
  *reinterpret_cast<float4*>(to) = make_float4(from[0], from[1], from[2], from[3]);
}

constexpr int kHeight = 256;

// A block for each kHeight rows.
template <int kWidth>
__global__ void __launch_bounds__(kBlock, kTallBlocksAtOnce)
    MultiplyTall(const TallProduct product) {
  constexpr int kDepth = 32;
  constexpr int kGroups = kWidth / 8;
  constexpr int kStride = kBlock / kGroups;
  constexpr int kRows = kHeight / kStride;
  // The padding puts neighbouring rows in different banks.
  __shared__ alignas(16) float left[kHeight][kDepth + 4];
  __shared__ alignas(16) float right[kDepth][kWidth + 4];
  const int cols = product.cols;
  const int width = product.width;
  const int64_t top = int64_t{blockIdx.x} * kHeight;
  const int height = min(product.rows - top, int64_t{kHeight});
  const float* const tall = product.tall + top * cols;
  const int group = threadIdx.x % kGroups;
  const int first_row = threadIdx.x / kGroups;

  float sums[kRows][8] = {};
  for (int start = 0; start < cols; start += kDepth) {
    ShareOut<kHeight * kDepth / 4>([&](int i) {
      const int row = i / (kDepth / 4);
      const int k = i % (kDepth / 4) * 4;
      CopyOrZero<float4>(&left[row][k], tall + (row * cols + start + k),
                         row < height && start + k < cols);
    });
    ShareOut<kDepth * kWidth>([&](int i) {
      const int k = product.is_flipped ? i % kDepth : i / kWidth;
      const int col = product.is_flipped ? i / kDepth : i % kWidth;
      const int cell = product.is_flipped ? col * cols + start + k : (start + k) * width + col;
      CopyOrZero<float>(&right[k][col], product.narrow + cell, col < width && start + k < cols);
    });
    AwaitCopies();
#pragma unroll 2
    for (int k = 0; k < kDepth; k += 4) {
      const Eight<kWidth> factors[] = {
          {right[k], group}, {right[k + 1], group}, {right[k + 2], group}, {right[k + 3], group}};
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        const float4 cells = *reinterpret_cast<const float4*>(&left[first_row + r * kStride][k]);
        factors[0].AddTo(sums[r], cells.x);
        factors[1].AddTo(sums[r], cells.y);
        factors[2].AddTo(sums[r], cells.z);
        factors[3].AddTo(sums[r], cells.w);
      }
    }
    __syncthreads();
  }

  // Rows that do not come in fours are put together in shared memory first.
  float* const result = product.result + top * width;
  float* const staged = &left[0][0];
  const bool is_direct = width % 4 == 0;
#pragma unroll
  for (int r = 0; r < kRows; ++r) {
    const int row = first_row + r * kStride;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const int col = Eight<kWidth>::Col(group, i);
      if (row >= height || col >= width) continue;
      if (!is_direct) staged[row * width + col] = sums[r][i];
      if (is_direct && i % 4 == 0) StoreFour(result + (row * width + col), &sums[r][i]);
    }
  }
  if (is_direct) return;
  __syncthreads();
  for (int i = threadIdx.x; i < height * width; i += kBlock) result[i] = staged[i];
}

// A block for each part and each kCrossTileCols columns. Its threads form slices, which take the
// rows in turn.
template <int kWidth>
__global__ void __launch_bounds__(kBlock, kTallBlocksAtOnce)
    CrossParts(const TallProduct product, float* partials) {
  constexpr int kDepth = 64;
  constexpr int kAcross = kCrossTileCols / 8;
  constexpr int kGroups = kWidth / 8;
  constexpr int kSlices = kBlock / kAcross / kGroups;
  static_assert(kSlices * kWidth == kDepth, "the slices' sums must fit in `wide`");
  __shared__ alignas(16) float wide[kDepth][kCrossTileCols];
  __shared__ alignas(16) float narrow[kDepth][kWidth];
  const int cols = product.cols;
  const int width = product.width;
  const int left = blockIdx.x * kCrossTileCols;
  const int position = threadIdx.x % kAcross;
  const int group = threadIdx.x / kAcross % kGroups;
  const int slice = threadIdx.x / kAcross / kGroups;

  float sums[8][8] = {};
  for (int64_t top = blockIdx.y * kDepth; top < product.rows; top += gridDim.y * kDepth) {
    const int height = min(product.rows - top, int64_t{kDepth});
    const float* const wide_rows = product.tall + top * cols + left;
    const float* const narrow_rows = product.narrow + top * width;
    ShareOut<kDepth * kCrossTileCols / 4>([&](int i) {
      const int row = i / (kCrossTileCols / 4);
      const int col = i % (kCrossTileCols / 4) * 4;
      CopyOrZero<float4>(&wide[row][col], wide_rows + (row * cols + col),
                         row < height && left + col < cols);
    });
    ShareOut<kDepth * kWidth>([&](int i) {
      const int row = i / kWidth;
      const int col = i % kWidth;
      CopyOrZero<float>(&narrow[row][col], narrow_rows + (row * width + col),
                        row < height && col < width);
    });
    AwaitCopies();
#pragma unroll 8
    for (int row = slice; row < kDepth + slice; row += kSlices) {
      const Eight<kCrossTileCols> cells(wide[row], position);
      const Eight<kWidth> factors(narrow[row], group);
#pragma unroll
      for (int i = 0; i < 8; ++i) cells.AddTo(sums[i], factors.cells[i]);
    }
    __syncthreads();
  }

#pragma unroll
  for (int i = 0; i < 8; ++i) {
    float* const row = wide[slice * kWidth + Eight<kWidth>::Col(group, i)];
    StoreFour(row + Eight<kCrossTileCols>::Col(position, 0), &sums[i][0]);
    StoreFour(row + Eight<kCrossTileCols>::Col(position, 4), &sums[i][4]);
  }
  __syncthreads();
  static_assert(kBlock == kCrossTileCols);
  const int col = left + threadIdx.x;
  for (int row = 0; row < width && col < cols; ++row) {
    float sum = 0;
    for (int s = 0; s < kSlices; ++s) sum += wide[s * kWidth + row][threadIdx.x];
    partials[(int64_t{blockIdx.y} * width + row) * cols + col] = sum;
  }
}

constexpr int kJoinSide = 32;

__global__ void __launch_bounds__(kJoinSide* kJoinSide)
    JoinCrossParts(const TallProduct product, int parts, const float* partials) {
  __shared__ double sums[kJoinSide][kJoinSide];
  const int cells = product.width * product.cols;
  const int cell = blockIdx.x * kJoinSide + threadIdx.x;
  double sum = 0;
#pragma unroll 8
  for (int part = threadIdx.y; part < parts; part += kJoinSide)
    sum += partials[int64_t{part} * cells + min(cell, cells - 1)];
  sums[threadIdx.y][threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.y > 0 || cell >= cells) return;
  for (int i = 1; i < kJoinSide; ++i) sum += sums[i][threadIdx.x];
  const int flipped = cell % product.cols * product.width + cell / product.cols;
  product.result[product.is_flipped ? flipped : cell] = static_cast<float>(sum);
}

}  // namespace

cudaError_t CudaTallProduct(cudaStream_t stream, const TallProduct& product) {
  const auto kernel = product.width <= 8 ? MultiplyTall<8> : MultiplyTall<kWidestTallProduct>;
  return Launch(stream, kernel, (product.rows + kHeight - 1) / kHeight, kBlock, product);
}

cudaError_t CudaTallCrossProduct(cudaStream_t stream, const TallProduct& product, int parts,
                                 float* partials) {
  const auto kernel = product.width <= 8    ? CrossParts<8>
                      : product.width <= 16 ? CrossParts<16>
                                            : CrossParts<kWidestTallCrossProduct>;
  const cudaError_t error =
      Launch(stream, kernel, dim3(BlocksFor(product.cols, kCrossTileCols), parts), kBlock, product,
             partials);
  if (error != cudaSuccess) return error;
  return Launch(stream, JoinCrossParts, BlocksFor(product.width * product.cols, kJoinSide),
                dim3(kJoinSide, kJoinSide), product, parts, partials);
}

}  // namespace weir
