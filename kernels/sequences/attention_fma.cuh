// Attention by plain multiply-adds, for any cell type, head size and card. NVRTC gets this as text.
//
// A warp is 4 x 8 lanes. Each holds kRowsEach queries' scores for 8 keys, and their sums for an
// eighth of the columns. Operands pass through two stages of shared memory, a slab at a time: first
// 128 bytes of each query and key, until the heads are through, and then some keys' values.

#include "kernels/sequences/attention_block.cuh"

namespace weir {

constexpr int kRowsEach = kRows / kWarps / 4;
constexpr int kKeysEach = kKeys / 8;
constexpr int kVector = 16 / sizeof(Real);
constexpr int kDepth = 8 * kVector;  // Of a slab of queries and keys.
constexpr int kVectorsEach = kPart / kDepth;
constexpr int kSlabKeys = kKeys / (kVectorsEach == 3 ? 4 : kVectorsEach);  // Of a slab of values.
// Rows are padded, so that neighbours lie in other banks.
constexpr int kPitch = kDepth + kVector;
constexpr int kWeightPitch = kKeys + 8;
constexpr int kStageCells = (kKeys + kRows) * kPitch;
static_assert((2 * kStageCells + kRows * kWeightPitch) * sizeof(Real) == kSharedBytes);

using Vector = CellPack<Real, kVector>;

// 128 bytes from each of the first `rows` rows, at most kMostRows.
template <int kMostRows, int kToPitch>
__device__ __forceinline__ void FetchSlab(Real* to, const T* from, int64_t stride, int rows,
                                          int cols) {
  constexpr int kStep = kThreads / 8;
  const int row = threadIdx.x / 8, col = threadIdx.x % 8 * kVector;
  from += row * stride + col;
  EACH(i, (kMostRows + kStep - 1) / kStep) {
    if (row + i * kStep < min(rows, kMostRows))
      Fetch<Real>(to + (row + i * kStep) * kToPitch + col, from + i * kStep * stride, cols - col);
  }
}

class FmaAttention {
 public:
  __device__ __forceinline__ FmaAttention(const AttentionArguments& a, const Job& job)
      : a_(a), job_(job) {}

  __device__ __forceinline__ void Run() {
    const int first_row = threadIdx.x / kWarp * 4 * kRowsEach;
    const int warp_keys = job_.KeysOfAny(first_row, 4 * kRowsEach);
    FetchKeys(0, 0);
    for (int first = 0; first < job_.keys; first += kKeys) {
      const bool is_edge = first + kKeys > min(warp_keys, job_.KeysOf(first_row));
      Real scores[kRowsEach][kKeysEach] = {};
      for (int depth = 0; depth == 0 || depth < kHeadSize; depth += kDepth) {
        const Real* const slab = NextSlab();
        depth + kDepth < kHeadSize ? FetchKeys(first, depth + kDepth) : FetchValues(first);
        const int cols =
            kHeadSize % kDepth == 0 && kHeadSize > 0 ? kDepth : min(kDepth, kHeadSize - depth);
        is_edge ? Score<true>(scores, slab, cols, warp_keys - first)
                : Score<false>(scores, slab, cols, kKeys);
      }
      if (first < warp_keys) TakeScores(scores, first, is_edge);
      const int end = min(first + kKeys, job_.keys);
      for (int key = first; key < end; key += kSlabKeys) {
        const Real* const slab = NextSlab();
        key + kSlabKeys < end ? FetchValues(key + kSlabKeys) : FetchKeys(first + kKeys, 0);
        is_edge ? Weigh<true>(slab, key, min(kSlabKeys, warp_keys - key))
                : Weigh<false>(slab, key, kSlabKeys);
      }
    }
    Store();
  }

 private:
  // Shared memory serves a warp's 16-byte loads twice as fast if lanes 1 or 2 apart share them.
  static constexpr int kKeyLanes = 0b01110;
  static __device__ __forceinline__ int KeyLane() { return threadIdx.x / 2 % 8; }
  static __device__ __forceinline__ int Row(int r) {
    return threadIdx.x / kWarp * 4 * kRowsEach + threadIdx.x / 16 % 2 * 2 + threadIdx.x % 2 + r * 4;
  }
  static __device__ __forceinline__ Real* Stage(int stage) {
    return reinterpret_cast<Real*>(shared) + stage * kStageCells;
  }
  static __device__ __forceinline__ Real* Weights(int r) {
    return Stage(2) + Row(r) * kWeightPitch;
  }

  // Waits for the slab that was fetched last, and frees the other stage.
  __device__ __forceinline__ const Real* NextSlab() {
    AwaitFetches();
    __syncthreads();
    free_stage_ ^= 1;
    return Stage(free_stage_ ^ 1);
  }

  __device__ __forceinline__ void FetchKeys(int first, int depth) {
    if (first >= job_.keys) return;
    Real* const to = Stage(free_stage_);
    FetchSlab<kKeys, kPitch>(to, job_.k + first * a_.k_stride + depth, a_.k_stride,
                             job_.keys - first, kHeadSize - depth);
    FetchSlab<kRows, kPitch>(to + kKeys * kPitch, job_.q + depth, a_.q_stride, job_.queries,
                             kHeadSize - depth);
  }

  __device__ __forceinline__ void FetchValues(int first) {
    EACH(u, kVectorsEach) {
      FetchSlab<kSlabKeys, kPart>(Stage(free_stage_) + u * kDepth,
                                  job_.v + first * a_.v_stride + u * kDepth, a_.v_stride,
                                  job_.keys - first, job_.values - u * kDepth);
    }
  }

  template <bool kIsEdge>
  static __device__ __forceinline__ void Score(Real (&scores)[kRowsEach][kKeysEach],
                                               const Real* slab, int cols, int keys) {
    if (keys <= 0) return;
#pragma unroll(kIsEdge ? 1 : 2)
    for (int col = 0; col < cols; col += kVector) {
      Vector queries[kRowsEach];
      EACH(r, kRowsEach) queries[r] = Vector::At(slab + (kKeys + Row(r)) * kPitch + col);
      EACH(j, kKeysEach) {
        if (kIsEdge && j % 2 == 0 && j * 8 >= keys) break;
        const Vector key = Vector::At(slab + (j * 8 + KeyLane()) * kPitch + col);
        EACH(c, kVector) EACH(r, kRowsEach) {
          scores[r][j] = fma(queries[r].cells[c], key.cells[c], scores[r][j]);
        }
      }
    }
  }

  __device__ __forceinline__ void TakeScores(Real (&scores)[kRowsEach][kKeysEach], int first,
                                             bool is_edge) {
    EACH(r, kRowsEach) EACH(j, kKeysEach) scores[r][j] *= scale_;
    if (is_edge) {
      EACH(r, kRowsEach) EACH(j, kKeysEach) {
        if (j * 8 >= job_.KeysOf(Row(r)) - first - KeyLane()) scores[r][j] = softmax_[r].Hidden();
      }
    }
    EACH(r, kRowsEach) {
      const Real fading = softmax_[r].Take<kKeysEach>([&](int j) -> Real& { return scores[r][j]; });
      EACH(j, kKeysEach) Weights(r)[j * 8 + KeyLane()] = scores[r][j];
      EACH(c, kVectorsEach * kVector) sums_[r][c] *= fading;
    }
  }

  // A hidden value is skipped, since 0 times NaN is not 0.
  template <bool kIsEdge>
  __device__ __forceinline__ void Weigh(const Real* slab, int first, int keys) {
#pragma unroll(kIsEdge ? 1 : 2)
    for (int key = 0; key < keys; key += kVector) {
      Vector weights[kRowsEach];
      EACH(r, kRowsEach) weights[r] = Vector::At(Weights(r) + first % kKeys + key);
      EACH(j, kVector) EACH(u, kVectorsEach) {
        const Vector value =
            Vector::At(slab + (key + j) * kPart + u * kDepth + KeyLane() * kVector);
        EACH(r, kRowsEach) EACH(c, kVector) {
          Real& sum = sums_[r][u * kVector + c];
          if (!kIsEdge || first + key + j < job_.KeysOf(Row(r)))
            sum = fma(weights[r].cells[j], value.cells[c], sum);
        }
      }
    }
  }

  __device__ __forceinline__ void Store() const {
    EACH(r, kRowsEach) {
      const Real factor = softmax_[r].Finish(job_.keys);
      EACH(u, kVectorsEach) {
        const int col = u * kDepth + KeyLane() * kVector;
        CellPack<T, kVector> pack;
        EACH(c, kVector) pack.cells[c] = static_cast<T>(sums_[r][u * kVector + c] * factor);
        if (Row(r) < job_.queries)
          Put(job_.result + Row(r) * job_.result_stride + col, pack, job_.values - col);
      }
    }
  }

  const AttentionArguments& a_;
  const Job& job_;
  const Real scale_ = ScaleForPower(a_.scale);
  int free_stage_ = 0;
  RunningSoftmax<kKeyLanes> softmax_[kRowsEach];
  Real sums_[kRowsEach][kVectorsEach * kVector] = {};
};

extern "C" __global__ void __launch_bounds__(kThreads, kBlocksAtOnce)
    weir_main(const __grid_constant__ AttentionArguments a) {
  WithJob(a, [&](const Job& job) { FmaAttention(a, job).Run(); });
}

}  // namespace weir
