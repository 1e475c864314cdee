#include "bench/by_hand.h"

namespace bench {
namespace {

__global__ void Tiny(const double* a, const double* b, const double* c, double* out) {
  out[threadIdx.x] = (a[threadIdx.x] + b[threadIdx.x] + c[threadIdx.x]) / 3 + 1;
}

__global__ void BiasRelu(float* x) {
  float& cell = x[blockIdx.x * blockDim.x + threadIdx.x];
  cell = fmaxf(cell + 0.1F, 0);
}

// A warp has a row, and each of its threads two cells.
__global__ void Softmax(float2* x) {
  float2& pair = x[blockIdx.x * warpSize + threadIdx.x];
  float most = fmaxf(pair.x, pair.y);
  for (int apart = 16; apart > 0; apart /= 2) most = fmaxf(most, __shfl_xor_sync(~0U, most, apart));
  const float2 weights = {expf(pair.x - most), expf(pair.y - most)};
  float total = weights.x + weights.y;
  for (int apart = 16; apart > 0; apart /= 2) total += __shfl_xor_sync(~0U, total, apart);
  pair = {weights.x / total, weights.y / total};
}

}  // namespace

void LaunchTiny(cudaStream_t stream, const double* a, const double* b, const double* c,
                double* out) {
  Tiny<<<1, kTinyCells, 0, stream>>>(a, b, c, out);
}

void LaunchBiasRelu(cudaStream_t stream, float* x, int rows) {
  BiasRelu<<<rows, 256, 0, stream>>>(x);
}

void LaunchSoftmax(cudaStream_t stream, float* x, int rows) {
  Softmax<<<rows, 32, 0, stream>>>(reinterpret_cast<float2*>(x));
}

}  // namespace bench
