// What generated kernels are written in. NVRTC gets this as text, after the constants kPack,
// kPacks, kSegment, kRows, kBlock, kFlat, kAligned, kRagged, kArguments, kFirstScalar and
// kDeviceScalars.

#include "base/csr.h"
#include "base/reducers.h"
#include "kernels/await.cuh"
#include "kernels/each.cuh"
#include "kernels/fused/trees.cuh"

namespace weir {

constexpr int kCells = kPack * kPacks;

struct Arguments {
  __device__ __forceinline__ int64_t Scalar(int index) const {
    return kDeviceScalars && scalars != nullptr ? scalars[index] : words[kFirstScalar + index];
  }

  int64_t rows, cols;  // As tiled.
  int64_t cells;
  int64_t group, groups, tiles, chunks;
  int64_t length, across;     // Of the streams.
  const int64_t* scalars;     // If not null, in place of those in `words`.
  int64_t words[kArguments];  // Addresses, counts and scalars.
};

template <typename T>
__device__ __forceinline__ T FromBits(int64_t bits) {
  T value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

template <typename T>
constexpr int kPackAlignment = !kAligned                ? sizeof(T)
                               : sizeof(T) * kPack < 16 ? sizeof(T) * kPack
                                                        : 16;

template <typename T, bool kInWords = (sizeof(T) < 4 && kPackAlignment<T> >= 4)>
struct alignas(kPackAlignment<T>) Pack {
  __device__ __forceinline__ T Get(int v) const { return cells[v]; }
  __device__ __forceinline__ void Set(int v, T cell) { cells[v] = cell; }

  T cells[kPack];
};

// Small cells share registers until they are used, so that nothing waits for a load before then.
template <typename T>
struct alignas(kPackAlignment<T>) Pack<T, true> {
  static constexpr int kShared = 4 / sizeof(T);
  static constexpr int kBits = 8 * sizeof(T);

  __device__ __forceinline__ T Get(int v) const {
    return FromBits<T>(words[v / kShared] >> (v % kShared * kBits));
  }
  // In ascending order.
  __device__ __forceinline__ void Set(int v, T cell) {
    uint32_t bits = 0;
    memcpy(&bits, &cell, sizeof cell);
    words[v / kShared] =
        v % kShared == 0 ? bits : words[v / kShared] | bits << (v % kShared * kBits);
  }

  uint32_t words[kPack / kShared];
};

// Where a thread works. Every thread of a block makes the same number of turns. The cells of each
// warp of a group lie end to end.
struct Place {
  __device__ __forceinline__ explicit Place(const Arguments& a)
      : group(a.group),
        groups(a.groups),
        lane(threadIdx.x % group),
        member(threadIdx.x / group),
        tile(blockIdx.x % static_cast<unsigned>(a.tiles)),
        chunk(blockIdx.x / static_cast<unsigned>(a.tiles)),
        first_col(((int64_t{tile} * group + (lane & -kWarp)) * kPacks + lane % kWarp) * kPack) {
    EACH(u, kPacks) has_cols[u] = member < groups && Col(u * kPack) < a.cols;
    const int64_t stream = int64_t{chunk} * groups;
    const bool is_band = a.across == groups;  // Then that need not be a power of two.
    const int64_t top = is_band ? stream * a.length : FirstRowOf(stream, a.length, a.across);
    first_row = is_band ? top + member : FirstRowOf(stream + member, a.length, a.across);
    height = scalar::Minimum(a.length * a.across, a.rows - top);
    bottom = member < groups ? scalar::Minimum(first_row + a.length * a.across, a.rows) : 0;
  }

  __device__ __forceinline__ int64_t Col(int e) const {
    return first_col + PackOffset(e / kPack) + e % kPack;
  }
  __device__ __forceinline__ int PackOffset(int u) const { return u * min(group, kWarp) * kPack; }

  int group, groups, lane, member;
  unsigned tile, chunk;
  int64_t first_col;
  int64_t first_row, bottom;  // Of its stream.
  int64_t height;             // That the block's longest stream spans.
  bool has_cols[kPacks];
};

// The rows that a thread works on in one turn, which is `down` rows into its stream.
struct Turn {
  __device__ __forceinline__ Turn(const Arguments& a, const Place& place, int64_t down)
      : short_cells(a.cells % kPack) {
    EACH(r, kRows) {
      row[r] = place.first_row + down + r * a.across;
      start[r] = row[r] * a.cols;
      has_row[r] = row[r] < place.bottom && (!kFlat || start[r] + place.first_col < a.cells);
      is_short[r] = kRagged && start[r] + place.first_col + kPack > a.cells;
      leads[r] = has_row[r] && place.lane == 0;
      EACH(u, kPacks) has[r][u] = has_row[r] && place.has_cols[u];
    }
  }

  int64_t row[kRows], start[kRows];
  bool has_row[kRows], leads[kRows], has[kRows][kPacks];
  bool is_short[kRows];  // Its one pack is the last, and has only `short_cells`.
  int short_cells;
};

// One thread of a kernel calls these two, so they are kept out of the others' way.
template <typename T>
__device__ __noinline__ Pack<T> LoadShort(const T* cells, int count) {
  Pack<T> pack;
  EACH(v, kPack) pack.Set(v, v < count ? cells[v] : T(1));
  return pack;
}

template <typename T>
__device__ __noinline__ void StoreShort(T* cells, Pack<T> pack, int count) {
  EACH(v, kPack) if (v < count) cells[v] = pack.Get(v);
}

// Cells outside the matrix are 1, which no operator takes a slow path for.
template <typename T>
__device__ __forceinline__ void LoadCells(T (&to)[kRows][kCells], const T* from, int64_t stride,
                                          const Place& place, const Turn& turn) {
  EACH(r, kRows) EACH(u, kPacks) {
    Pack<T> pack;
    EACH(v, kPack) pack.Set(v, T(1));
    const T* const cells = from + turn.row[r] * stride + place.first_col + place.PackOffset(u);
    if (turn.has[r][u] && !turn.is_short[r]) pack = *reinterpret_cast<const Pack<T>*>(cells);
    if (turn.has[r][u] && turn.is_short[r]) pack = LoadShort(cells, turn.short_cells);
    EACH(v, kPack) to[r][u * kPack + v] = pack.Get(v);
  }
}

template <typename T>
__device__ __forceinline__ void StoreCells(T* to, const T (&from)[kRows][kCells],
                                           const Place& place, const Turn& turn) {
  EACH(r, kRows) EACH(u, kPacks) {
    Pack<T> pack;
    EACH(v, kPack) pack.Set(v, from[r][u * kPack + v]);
    T* const cells = to + turn.start[r] + place.first_col + place.PackOffset(u);
    if (turn.has[r][u] && !turn.is_short[r]) *reinterpret_cast<Pack<T>*>(cells) = pack;
    if (turn.has[r][u] && turn.is_short[r]) StoreShort(cells, pack, turn.short_cells);
  }
}

// One instruction, where the portable form takes five.
#if __CUDA_ARCH__ >= 800
template <>
__device__ __forceinline__ float reducer::Max<float>::Merge(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

template <>
__device__ __forceinline__ float reducer::Min<float>::Merge(float a, float b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#endif

}  // namespace weir
