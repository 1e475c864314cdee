// What the attention kernels share: which work a thread block has, how cells reach shared memory,
// and the running softmax. NVRTC gets this as text, after the constants of SpecializeAttention().
//
// A block takes a tile of one sentence's queries, for one head and kPart columns of its values. It
// goes through the keys kKeys at a time, from the sentence's first. So the bits of a row depend on
// neither the size of the tile nor anything outside the sentence.

#include "base/reducers.h"
#include "kernels/await.cuh"
#include "kernels/sequences/attention_arguments.h"
#include "kernels/sequences/offsets.cuh"

namespace weir {

extern __shared__ __align__(1024) char shared[];

constexpr int kThreads = kWarps * kWarp;
constexpr int kParts = (kValueSize + kPart - 1) / kPart;

struct Job {
  // How many keys a query of the tile sees.
  __device__ __forceinline__ int KeysOf(int query) const {
    return kIsCausal ? min(keys, diagonal + query + 1) : keys;
  }
  // The most that any of `count` queries sees.
  __device__ __forceinline__ int KeysOfAny(int first, int count) const {
    return first < queries ? KeysOf(first + count - 1) : 0;
  }

  const T *q, *k, *v;
  T* result;
  int64_t result_stride;
  int queries, keys, diagonal;
  int values;  // Columns.
};

// Calls `attend(job)`, unless the block's tile is empty. Were every sentence padded with kRows - 1
// rows, it would start in the first of its tiles. Late tiles go first, as a mask leaves them most.
template <typename Attend>
__device__ __forceinline__ void WithJob(const AttentionArguments& a, Attend attend) {
  const unsigned block = blockIdx.x - (a.verdict != nullptr ? 1 : 0);
  const int part = block % kParts;
  const int head = block / kParts % a.heads;
  const int key_head = head / a.heads_per_key;
  const int tile = a.tiles - 1 - block / kParts / a.heads;
  AwaitEarlierKernels();
  if (a.is_short) LetNextKernelStart();
  if (a.verdict != nullptr && blockIdx.x == 0) {
    const int64_t first_bad =
        LeastInBlock(a.offsets.FirstBad(threadIdx.x, kThreads), reinterpret_cast<int64_t*>(shared));
    if (threadIdx.x == 0) a.offsets.Report(first_bad, a.verdict);
    return;
  }
  const auto first_tile = [](const Segment& s) {
    return (s.begin + s.index * (kRows - 1)) / kRows;
  };
  const Segment sentence =
      LastSegment(a.offsets, [&](const Segment& s) { return first_tile(s) <= tile; });
  const int64_t top = (tile - first_tile(sentence)) * kRows;
  if (top < 0 || top >= sentence.length) return;

  Job job;
  job.result_stride = int64_t{a.heads} * kValueSize;
  job.q = static_cast<const T*>(a.q) + (sentence.begin + top) * a.q_stride + head * kHeadSize;
  job.k = static_cast<const T*>(a.k) + sentence.begin * a.k_stride + key_head * kHeadSize;
  job.v = static_cast<const T*>(a.v) + sentence.begin * a.v_stride + key_head * kValueSize +
          part * kPart;
  job.result = static_cast<T*>(a.result) + (sentence.begin + top) * job.result_stride +
               int64_t{head} * kValueSize + part * kPart;
  job.queries = min(sentence.length - top, int64_t{kRows});
  job.diagonal = a.diagonal + top;
  job.keys = sentence.length + a.more_keys;
  job.keys = job.KeysOf(job.queries - 1);
  job.values = kValueSize % kPart == 0 ? kPart : min(kPart, kValueSize - part * kPart);
  attend(job);
}

// Fills 16 bytes of shared memory, with zeros past `count` cells. It is done after AwaitFetches().
template <typename To>
__device__ __forceinline__ void Fetch(void* to, const T* from, int count) {
#if __CUDA_ARCH__ >= 800
  if constexpr (sizeof(To) == sizeof(T) && kAlignment >= 4) {
    constexpr int kCells = kAlignment / sizeof(T);
    const unsigned address = __cvta_generic_to_shared(to);
    EACH(i, 16 / kAlignment) {
      const int bytes = i * kCells < count ? kAlignment : 0;
      if constexpr (kAlignment == 16) {
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address), "l"(from),
                     "r"(bytes));
      } else {
        asm volatile(
            "cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(address + i * kAlignment),
            "l"(from + i * kCells), "n"(kAlignment), "r"(bytes));
      }
    }
    return;
  }
#endif
  constexpr int kCount = 16 / sizeof(To);
  constexpr int kCells = kAlignment / sizeof(T) < kCount ? kAlignment / sizeof(T) : kCount;
  CellPack<To, kCount> pack;
  EACH(i, kCount / kCells) {
    CellPack<T, kCells> piece = {};
    if (i * kCells < count) piece = CellPack<T, kCells>::At(from + i * kCells);
    EACH(c, kCells) pack.cells[i * kCells + c] = static_cast<To>(piece.cells[c]);
  }
  pack.ShareAt(to);
}

// Of this thread.
__device__ __forceinline__ void AwaitFetches() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

// Writes the first `count` cells of a pack.
template <int kCount>
__device__ __forceinline__ void Put(T* to, const CellPack<T, kCount>& pack, int count) {
  constexpr int kCells = kAlignment / sizeof(T) < kCount ? kAlignment / sizeof(T) : kCount;
  EACH(i, kCount / kCells) {
    CellPack<T, kCells> piece;
    EACH(c, kCells) piece.cells[c] = pack.cells[i * kCells + c];
    if (i * kCells < count) piece.StoreAt(to + i * kCells);
  }
}

// Floats take powers of 2, which are one instruction, and so their scale has a factor log2(e).
__device__ __forceinline__ double Power(double x) { return exp(x); }
__device__ __forceinline__ float Power(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
__device__ __forceinline__ Real ScaleForPower(double scale) {
  return sizeof(Real) == 4 ? scale * 1.4426950408889634 : scale;
}

// The softmax of a row whose scores come a tile at a time, spread over the lanes that differ in the
// bits of kLanes.
template <int kLanes>
struct RunningSoftmax {
  static __device__ __forceinline__ Real Hidden() { return -reducer::Infinity(); }

  // Turns the kCount scores `at(i)` into weights. Returns what earlier weights must be scaled by.
  template <int kCount, typename At>
  __device__ __forceinline__ Real Take(At at) {
    Real top = largest;
    EACH(i, kCount) top = fmax(top, at(i));
    EACH(bit, 5) {
      if (kLanes >> bit & 1) top = fmax(top, __shfl_xor_sync(~0U, top, 1 << bit));
    }
    const Real origin = top == Hidden() ? 0 : top;
    const Real fading = Power(largest - origin);
    Real sum = 0;
    EACH(i, kCount) {
      at(i) = Power(at(i) - origin);
      sum = i == 0 ? at(i) : sum + at(i);
    }
    largest = top;
    total = fma(total, fading, sum);
    return fading;
  }

  // What the weighted sums must be scaled by in the end.
  __device__ __forceinline__ Real Finish(int keys) const {
    Real sum = total;
    EACH(bit, 5) {
      if (kLanes >> bit & 1) sum += __shfl_xor_sync(~0U, sum, 1 << bit);
    }
    return keys == 0 ? 0 : 1 / sum;
  }

  Real largest = Hidden();
  Real total = 0;  // Of this lane's weights.
};

}  // namespace weir
