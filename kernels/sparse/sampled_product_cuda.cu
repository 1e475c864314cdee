#include "kernels/each.cuh"
#include "kernels/launch.cuh"
#include "kernels/sparse/packs.h"
#include "kernels/sparse/sampled_product_cuda.h"

namespace weir {
namespace {

// A block computes a square tile, and each thread kOwn x kOwn of its cells, kApart apart.
constexpr int kOwn = 4;
constexpr int kApart = 16;
constexpr int kSide = kOwn * kApart;
static_assert(kApart * kApart == kThreads);

// A thread has registers for only half of each cell's sums, so it takes the halves in turn.
constexpr int kSums = kDotSums / 2;
static_assert(kSums == 4);

// The slabs between two barriers: enough work to hide the reading of the next ones.
constexpr int kSlabs = 4;

// The next pack of each of those sums, for a tile's lines. The padding spreads them over the banks.
template <typename T>
using Slab = Pack<T>[kSums][kSide + 2];

// Carries a thread's share of each slab into shared memory. Neighbours read neighbouring cells.
template <typename T>
class Carrier {
 public:
  static constexpr int kDepth = kSums * kPackCells<T>;
  static constexpr int kTurn = kDotSums * kPackCells<T>;  // From one slab to the next.

  __device__ Carrier(const Factor<T>& factor, int64_t top)
      : is_along_(factor.by_cell == 1),
        line_(is_along_ ? threadIdx.x / kDepth : threadIdx.x % kSide),
        k_(is_along_ ? threadIdx.x % kDepth : threadIdx.x / kSide * kCells),
        lines_(static_cast<int>(min(factor.lines - top, int64_t{kSide}))),
        first_(factor.cells + (top + line_) * factor.by_line + k_ * factor.by_cell) {}

  // The slabs from cell `k` on. Zeros stand for cells outside the factor.
  __device__ void Read(const Factor<T>& factor, int64_t k, int64_t inner) {
    const unsigned left = static_cast<unsigned>(min(inner - k, int64_t{kSlabs * kTurn}));
    const int64_t step = is_along_ ? kLinesApart * factor.by_line : factor.by_cell;
    EACH(s, kSlabs) {
      const T* const from = first_ + (k + s * kTurn) * factor.by_cell;
      EACH(i, kCells)
      cells_[s][i] = Line(i) < lines_ && s * kTurn + K(i) < left ? from[i * step] : 0;
    }
  }

  __device__ void Write(Slab<T>* slabs) const {
    EACH(s, kSlabs)
    EACH(i, kCells)
    slabs[s][K(i) / kPackCells<T>][Line(i)].cells[K(i) % kPackCells<T>] = cells_[s][i];
  }

 private:
  static constexpr int kCells = kDepth * kSide / kThreads;
  static constexpr int kLinesApart = kThreads / kDepth;

  __device__ unsigned Line(int i) const { return line_ + (is_along_ ? i * kLinesApart : 0); }
  __device__ unsigned K(int i) const { return k_ + (is_along_ ? 0 : i); }

  const bool is_along_;
  const unsigned line_, k_, lines_;
  const T* const first_;
  T cells_[kSlabs][kCells];
};

template <typename T>
__device__ void AddSlab(const Slab<T>& left, const Slab<T>& right, int row, int col,
                        T (&sums)[kSums][kOwn][kOwn]) {
  EACH(s, kSums) {
    Pack<T> a[kOwn], b[kOwn];
    EACH(i, kOwn) a[i] = left[s][row + i * kApart];
    EACH(j, kOwn) b[j] = right[s][col + j * kApart];
    EACH(c, kPackCells<T>)
    EACH(i, kOwn)
    EACH(j, kOwn) sums[s][i][j] = fma(a[i].cells[c], b[j].cells[c], sums[s][i][j]);
  }
}

template <typename T>
__global__ void __launch_bounds__(kThreads) MultiplyInSampledOrder(const LineProducts<T> product) {
  constexpr int kDepth = Carrier<T>::kDepth;
  constexpr int kTurn = Carrier<T>::kTurn;
  __shared__ Slab<T> left[kSlabs], right[kSlabs];
  // A warp has 4 x 8 threads, which read less of a slab than 2 x 16 would.
  const int row = threadIdx.x / 64 * 4 + threadIdx.x % 32 / 8;
  const int col = threadIdx.x / 32 % 2 * 8 + threadIdx.x % 8;
  const int64_t rows = product.left.lines;
  const int64_t cols = product.right.lines;
  const int64_t across = (cols + kSide - 1) / kSide;
  for (int64_t tile = blockIdx.x; tile / across * kSide < rows; tile += gridDim.x) {
    const int64_t top = tile / across * kSide;
    const int64_t side = tile % across * kSide;
    Carrier<T> lefts(product.left, top), rights(product.right, side);
    const auto read = [&](int64_t k) {
      lefts.Read(product.left, k, product.inner);
      rights.Read(product.right, k, product.inner);
    };
    T totals[kOwn][kOwn] = {};
    for (int first = 0; first < kTurn && first < product.inner; first += kDepth) {
      T sums[kSums][kOwn][kOwn] = {};
      read(first);
      for (int64_t k = first; k < product.inner; k += kSlabs * kTurn) {
        __syncthreads();
        lefts.Write(left);
        rights.Write(right);
        __syncthreads();
        if (k + kSlabs * kTurn < product.inner) read(k + kSlabs * kTurn);
        EACH(s, kSlabs)
        if (k + s * kTurn < product.inner) AddSlab(left[s], right[s], row, col, sums);
      }
      // The totals start at 0, which stands for the 0 that the order adds last.
      EACH(i, kOwn)
      EACH(j, kOwn)
      totals[i][j] += (sums[0][i][j] + sums[1][i][j]) + (sums[2][i][j] + sums[3][i][j]);
    }
    EACH(i, kOwn) EACH(j, kOwn) {
      const int64_t own_row = top + row + i * kApart;
      const int64_t own_col = side + col + j * kApart;
      if (own_row < rows && own_col < cols) product.out[own_row * cols + own_col] = totals[i][j];
    }
  }
}

}  // namespace

template <typename T>
cudaError_t CudaSampledOrderProduct(cudaStream_t stream, const LineProducts<T>& product) {
  const int64_t tiles =
      int64_t{BlocksFor(product.left.lines, kSide)} * BlocksFor(product.right.lines, kSide);
  return Launch(stream, MultiplyInSampledOrder<T>, BlocksFor(tiles, 1), kThreads, product);
}

template cudaError_t CudaSampledOrderProduct(cudaStream_t, const LineProducts<float>&);
template cudaError_t CudaSampledOrderProduct(cudaStream_t, const LineProducts<double>&);

}  // namespace weir
