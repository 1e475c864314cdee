// Attention on tensor cores, for 16-bit cells from compute capability 8.0. NVRTC gets this as text.
//
// Each warp has 16 queries. Scores and sums stay in its registers as floats, and the weights are
// rounded to 16 bits. Tiles of keys and values pass through one or two stages of shared memory.

#include "kernels/sequences/tensor_tiles.cuh"

namespace weir {

using QueryTile = Tile<kRows, kHeadSize>;
using KeyTile = Tile<kKeys, kHeadSize>;
using ValueTile = Tile<kKeys, kPart>;
using ResultTile = Tile<kRows, kPart>;  // In place of the others, in the end.

constexpr int kSteps = kHeadSize == 0 ? 1 : (kHeadSize + 15) / 16;  // Of a score.
// CUDA 13.0's assembler may overwrite a warpgroup's operand that a loop keeps in registers.
constexpr bool kKeepsQueries = !kByWarpgroups && kHeadSize <= 128;
constexpr int kStageBytes = KeyTile::kBytes + ValueTile::kBytes;
constexpr int kMarkBytes = kIsCausal ? 2 * kPart * sizeof(int) : 0;
static_assert(QueryTile::kBytes + kStages * kStageBytes + kMarkBytes <= kSharedBytes);
static_assert(ResultTile::kBytes <= kSharedBytes);

class TensorAttention {
 public:
  __device__ __forceinline__ TensorAttention(const AttentionArguments& a, const Job& job)
      : a_(a), job_(job) {}

  // A product cannot skip a hidden value, and 0 times NaN is not 0. So if a masked block's sums are
  // not finite, it goes again, with such values set aside.
  __device__ __forceinline__ void Run() {
    Attend<false>();
    if constexpr (kIsCausal) {
      bool is_spoilt = false;
      EACH(e, kPart / 2) is_spoilt |= !isfinite(sums_[e]);
      if (!__syncthreads_or(is_spoilt)) return Store();
      for (int i = threadIdx.x; i < 2 * kPart; i += kThreads) Marks()[i] = job_.keys;
      Attend<true>();
      RestoreValues();
    }
    __syncthreads();
    Store();
  }

 private:
  static __device__ __forceinline__ int Lane() { return threadIdx.x % kWarp; }
  static __device__ __forceinline__ int FirstRow() { return threadIdx.x / kWarp * 16; }
  static __device__ __forceinline__ int Row(int e) {
    return FirstRow() + Lane() / 4 + e / 2 % 2 * 8;
  }
  static __device__ __forceinline__ int Col(int e) { return e / 4 * 8 + Lane() % 4 * 2 + e % 2; }

  static __device__ __forceinline__ QueryTile Queries() { return {shared}; }
  static __device__ __forceinline__ KeyTile Keys(unsigned tile) {
    return {shared + QueryTile::kBytes + tile % kStages * kStageBytes};
  }
  static __device__ __forceinline__ ValueTile Values(unsigned tile) {
    return {Keys(tile).start + KeyTile::kBytes};
  }
  // For each column, the first key whose value is +inf or NaN, and the first with -inf or NaN.
  static __device__ __forceinline__ int* Marks() {
    return reinterpret_cast<int*>(shared + kSharedBytes - kMarkBytes);
  }

  template <bool kIsCareful>
  __device__ __forceinline__ void Attend() {
    EACH(e, kPart / 2) sums_[e] = 0;
    EACH(r, 2) softmax_[r] = {};
    const int tiles = (job_.keys + kKeys - 1) / kKeys;
    if (tiles == 0) return;
    Queries().Load(job_.q, a_.q_stride, job_.queries, kHeadSize);
    if (kStages > 1) FetchTile(0);
    AwaitTile<kIsCareful>(0);
    if constexpr (kKeepsQueries) EACH(step, kSteps) LoadQueries(queries_[step], step);
    for (int tile = 0;;) {
      Score(tile);
      if (kStages > 1 && tile + 1 < tiles) FetchTile(tile + 1);
      AwaitProductsInto(scores_);
      TakeScores(tile);
      Weigh(tile);
      AwaitProductsInto(sums_);
      if (++tile == tiles) break;
      AwaitTile<kIsCareful>(tile);
    }
  }

  __device__ __forceinline__ void FetchTile(int tile) const {
    const int first = tile * kKeys;
    Keys(tile).Load(job_.k + first * a_.k_stride, a_.k_stride, job_.keys - first, kHeadSize);
    Values(tile).Load(job_.v + first * a_.v_stride, a_.v_stride, job_.keys - first, job_.values);
  }

  template <bool kIsCareful>
  __device__ __forceinline__ void AwaitTile(int tile) const {
    if constexpr (kStages == 1) {
      if (tile > 0) __syncthreads();
      FetchTile(tile);
    }
    AwaitFetches();
    ShareTiles();
    if (kIsCareful) SetValuesAside(tile);
  }

  __device__ __forceinline__ void LoadQueries(unsigned* to, int step) const {
    LoadSquares<false>(to, Queries().At(FirstRow() + Lane() % 16, step * 16 + Lane() / 16 * 8));
  }

  __device__ __forceinline__ void Score(int tile) {
    const KeyTile keys = Keys(tile);
    if constexpr (kByWarpgroups) {
      BeginProductsInto(scores_);
      EACH(step, kSteps) {
        WarpgroupScores(scores_, Queries().Descriptor(group_row_, step * 16),
                        keys.Descriptor(0, step * 16), step);
      }
      EndProducts();
    } else {
      EACH(e, kKeys / 2) scores_[e] = 0;
      EACH(group, kKeys / 16) {
        if (tile * kKeys + group * 16 >= warp_keys_) break;
        EACH(step, kSteps) {
          unsigned left[4], right[4];
          if constexpr (!kKeepsQueries) LoadQueries(left, step);
          LoadSquares<false>(right, keys.At(Lane() % 8 + Lane() / 16 * 8,
                                            step * 16 + Lane() / 8 % 2 * 8, group * 16));
          WarpProduct(scores_ + group * 8, kKeepsQueries ? queries_[step] : left, right);
        }
      }
    }
  }

  __device__ __forceinline__ void TakeScores(int tile) {
    EACH(e, kKeys / 2) scores_[e] *= scale_;
    if ((tile + 1) * kKeys > job_.KeysOf(FirstRow())) {
      EACH(e, kKeys / 2) {
        const int seen = job_.KeysOf(Row(e)) - tile * kKeys - Col(0);
        if (Col(e) - Col(0) >= seen) scores_[e] = softmax_[0].Hidden();
      }
    }
    float fading[2];
    EACH(r, 2) {
      fading[r] = softmax_[r].Take<kKeys / 4>(
          [&](int i) -> float& { return scores_[i / 2 * 4 + r * 2 + i % 2]; });
    }
    EACH(i, kKeys / 4) weights_[i] = PackPair(scores_[2 * i], scores_[2 * i + 1]);
    EACH(e, kPart / 2) sums_[e] *= fading[e / 2 % 2];
  }

  __device__ __forceinline__ void Weigh(int tile) {
    const ValueTile values = Values(tile);
    if constexpr (kByWarpgroups) {
      constexpr int kPanel = ValueTile::kPanel;
      BeginProductsInto(sums_);
      EACH(group, kKeys / 16) EACH(p, kPart / kPanel) {
        WarpgroupSums<kPanel>(sums_ + p * kPanel / 2, weights_ + group * 4,
                              values.Descriptor(group * 16, p * kPanel));
      }
      EndProducts();
    } else {
      EACH(group, kKeys / 16) {
        if (tile * kKeys + group * 16 >= warp_keys_) break;
        EACH(c, kPart / 16) {
          unsigned right[4];
          LoadSquares<true>(right, values.At(Lane() % 16, c * 16 + Lane() / 16 * 8, group * 16));
          WarpProduct(sums_ + c * 8, weights_ + group * 4, right);
        }
      }
    }
  }

  __device__ __forceinline__ void SetValuesAside(int tile) const {
    const int cells = min(kKeys, job_.keys - tile * kKeys) * kPart;
#pragma unroll 1
    for (int i = threadIdx.x; i < cells; i += kThreads) {
      const int key = i / kPart, col = i % kPart;
      T& cell = *reinterpret_cast<T*>(Values(tile).At(key, col));
      const auto value = static_cast<float>(cell);
      if (isfinite(value)) continue;
      if (!(value < 0)) atomicMin(Marks() + 2 * col, tile * kKeys + key);
      if (!(value > 0)) atomicMin(Marks() + 2 * col + 1, tile * kKeys + key);
      cell = static_cast<T>(0.0F);
    }
    ShareTiles();
  }

  __device__ __forceinline__ void RestoreValues() {
    const auto infinity = static_cast<float>(reducer::Infinity());
    EACH(e, kPart / 2) {
      if (Marks()[2 * Col(e)] < job_.KeysOf(Row(e))) sums_[e] += infinity;
      if (Marks()[2 * Col(e) + 1] < job_.KeysOf(Row(e))) sums_[e] -= infinity;
    }
  }

  // Adding 0 keeps the sign of a zero from showing which hidden keys were skipped.
  __device__ __forceinline__ void Store() const {
    const ResultTile tile = {shared};
    const float factors[] = {softmax_[0].Finish(job_.keys), softmax_[1].Finish(job_.keys)};
    EACH(i, kPart / 4) {
      *reinterpret_cast<unsigned*>(tile.At(Row(0), Col(2 * i), i % 2 * 8)) = PackPair(
          fma(sums_[2 * i], factors[i % 2], 0.0F), fma(sums_[2 * i + 1], factors[i % 2], 0.0F));
    }
    __syncthreads();
    tile.ForEachPiece(job_.queries, [&](const char* from, int row, int col, int down) {
      if (row + down >= job_.queries) return;
      Put(job_.result + (row + down) * job_.result_stride + col, CellPack<T, 8>::At(from),
          job_.values - col);
    });
  }

  const AttentionArguments& a_;
  const Job& job_;
  const float scale_ = ScaleForPower(a_.scale);
  const int warp_keys_ = job_.KeysOfAny(FirstRow(), 16);
  const int group_row_ = __shfl_sync(~0U, FirstRow() / 64 * 64, 0);
  unsigned queries_[kSteps][4];
  float scores_[kKeys / 2];
  unsigned weights_[kKeys / 4];
  float sums_[kPart / 2];
  RunningSoftmax<0b11> softmax_[2];
};

extern "C" __global__ void __launch_bounds__(kThreads, kBlocksAtOnce)
    weir_main(const __grid_constant__ AttentionArguments a) {
  WithJob(a, [&](const Job& job) { TensorAttention(a, job).Run(); });
}

}  // namespace weir
