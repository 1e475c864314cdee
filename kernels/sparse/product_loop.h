// The loop body of a product of two sparse matrices.

#ifndef WEIR_KERNELS_SPARSE_PRODUCT_LOOP_H_
#define WEIR_KERNELS_SPARSE_PRODUCT_LOOP_H_

#include <cstdint>

#include "base/csr.h"
#include "kernels/loop_body.h"

namespace weir {

inline constexpr int kLevels = 3;

// Over teams x lanes, where the lanes are one warp on a GPU and one thread on the CPU. A team takes
// every `teams`th row. It marks the row's columns in a bitmap, and reads them off in order. So the
// workspace depends on the columns alone, however many products there are.
//
// Without `starts` it only counts each row's entries. Otherwise it also adds up their values, in
// the order of a's entries.
template <typename T>
struct MultiplyRows {
  Csr a, b, out;
  int64_t teams, lanes;
  // Where each level of a bitmap starts, and the last ends. A bit of the first stands for a column,
  // and one of any other for a word of the level before.
  int64_t levels[kLevels + 1];  // NOLINT(modernize-avoid-c-arrays): for device code.
  uint64_t* bitmaps;            // One for each team. They start as zeros, and are left so.
  int64_t* counts;
  const int64_t* starts;

  WEIR_INLINE void operator()(int64_t team, int64_t lane) const {
    uint64_t* const bitmap = bitmaps + team * levels[kLevels];
    for (int64_t row = team; row < a.rows; row += teams) {
      if (a.Offset(row + 1) > a.Offset(row)) Mark(row, lane, bitmap);
      Meet();
      if (lane == 0) ReadOff(row, bitmap);
      Meet();
      if (starts != nullptr) AddUp(row, lane);
    }
  }

 private:
  // A GPU's atomics bypass the cache that plain loads and stores go through.
#ifdef __CUDA_ARCH__
  using Word = volatile uint64_t;
  static __device__ void Meet() { __syncwarp(); }
  static __device__ void Or(uint64_t* word, uint64_t bits) {
    atomicOr(reinterpret_cast<unsigned long long*>(word), bits);
  }
  static __device__ int LowestBit(uint64_t bits) { return __ffsll(bits) - 1; }
#else
  using Word = uint64_t;
  static void Meet() {}
  static void Or(uint64_t* word, uint64_t bits) { *word |= bits; }
  static int LowestBit(uint64_t bits) { return __builtin_ctzll(bits); }
#endif

  WEIR_INLINE void Mark(int64_t row, int64_t lane, uint64_t* bitmap) const {
    for (int64_t i = a.Offset(row); i < a.Offset(row + 1); ++i) {
      for (int64_t j = b.Offset(a.Column(i)) + lane, end = b.Offset(a.Column(i) + 1); j < end;
           j += lanes) {
        uint64_t bit = b.Column(j);
        for (int level = 0; level < kLevels; ++level, bit /= 64) {
          uint64_t* const word = bitmap + levels[level] + bit / 64;
          if ((*static_cast<Word*>(word) >> bit % 64 & 1) != 0) break;
          Or(word, uint64_t{1} << bit % 64);
        }
      }
    }
  }

  WEIR_INLINE void ReadOff(int64_t row, Word* bitmap) const {
    int64_t next = starts != nullptr ? starts[row] : 0;
    const int64_t words =
        a.Offset(row + 1) > a.Offset(row) ? levels[kLevels] - levels[kLevels - 1] : 0;
    for (int64_t word = 0; word < words; ++word) ReadOffWord<kLevels - 1>(bitmap, word, next);
    if (starts == nullptr) counts[row] = next;
  }

  template <int kLevel>
  WEIR_INLINE void ReadOffWord(Word* bitmap, int64_t word, int64_t& next) const {
    uint64_t bits = bitmap[levels[kLevel] + word];
    if (bits != 0) bitmap[levels[kLevel] + word] = 0;
    for (; bits != 0; bits &= bits - 1) {
      const int64_t bit = word * 64 + LowestBit(bits);
      if constexpr (kLevel > 0) {
        ReadOffWord<kLevel - 1>(bitmap, bit, next);
      } else if (const int64_t entry = next++; starts != nullptr) {
        out.SetColumn(entry, bit);
        out.Value<T>(entry) = 0;
      }
    }
  }

  WEIR_INLINE void AddUp(int64_t row, int64_t lane) const {
    const int64_t row_end = starts[row + 1];
    for (int64_t i = a.Offset(row); i < a.Offset(row + 1); ++i) {
      const T factor = a.Value<T>(i);
      // Both rows are sorted, so each place is at least `lanes` past the lane's last.
      int64_t place = starts[row] + lane;
      for (int64_t j = b.Offset(a.Column(i)) + lane, end = b.Offset(a.Column(i) + 1); j < end;
           j += lanes, place += lanes) {
        const int64_t col = b.Column(j);
        if (out.Column(place) != col)
          place = FirstWhere(place, row_end, [&](int64_t k) { return out.Column(k) >= col; });
        out.Value<T>(place) += factor * b.Value<T>(j);
      }
      Meet();
    }
  }
};

// Over 1 x (rows + 1).
struct CopyOffsets {
  Csr out;
  const int64_t* starts;

  WEIR_INLINE void operator()(int64_t, int64_t row) const { out.SetOffset(row, starts[row]); }
};

}  // namespace weir

#endif  // WEIR_KERNELS_SPARSE_PRODUCT_LOOP_H_
