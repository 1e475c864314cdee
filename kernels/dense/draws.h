// Random cells as a function of a seed and a position. Compiled for both devices, which agree bit
// for bit: there is only integer work here, and + - * / and sqrt, which IEEE 754 rounds one way.

#ifndef WEIR_KERNELS_DENSE_DRAWS_H_
#define WEIR_KERNELS_DENSE_DRAWS_H_

#include <cstdint>
#include <numbers>

#include "kernels/loop_body.h"

namespace weir {
namespace draws {

// 128 bits. Word 0 of the four is the low half of `low`.
struct Block {
  uint64_t low, high;
};

// Philox4x32-10, from Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3".
WEIR_INLINE Block Philox(Block counter, uint64_t key) {
  auto a = static_cast<uint32_t>(counter.low);
  auto b = static_cast<uint32_t>(counter.low >> 32);
  auto c = static_cast<uint32_t>(counter.high);
  auto d = static_cast<uint32_t>(counter.high >> 32);
  auto key_low = static_cast<uint32_t>(key);
  auto key_high = static_cast<uint32_t>(key >> 32);
#ifndef __CUDACC__
#pragma GCC unroll 10
#endif
  for (int round = 0; round < 10; ++round) {
    const uint64_t of_a = uint64_t{0xD2511F53} * a;
    const uint64_t of_c = uint64_t{0xCD9E8D57} * c;
    a = static_cast<uint32_t>(of_c >> 32) ^ b ^ key_low;
    b = static_cast<uint32_t>(of_c);
    c = static_cast<uint32_t>(of_a >> 32) ^ d ^ key_high;
    d = static_cast<uint32_t>(of_a);
    key_low += 0x9E3779B9;
    key_high += 0xBB67AE85;
  }
  return {uint64_t{b} << 32 | a, uint64_t{d} << 32 | c};
}

// In [0, 1), from as many of the top bits as T holds exactly.
template <typename T>
WEIR_INLINE T Fraction(uint64_t bits) {
  constexpr int kDigits = sizeof(T) == 4 ? 24 : 53;
  constexpr T kUnit = T{1} / static_cast<T>(int64_t{1} << kDigits);
  return static_cast<T>(static_cast<int64_t>(bits >> (64 - kDigits))) * kUnit;
}

// 1/n + y/(n + 2) + y^2/(n + 4)... For n = 1 and y = s^2 that is atanh(s) / s.
template <int kN>
WEIR_INLINE double OddSeries(double y) {
  if constexpr (kN > 21) {
    return 0;
  } else {
    return 1.0 / kN + y * OddSeries<kN + 2>(y);
  }
}

// For y = x^2, this is cos(x) if n = 1 and sin(x) / x if n = 2. Good for |x| up to pi / 4.
template <int kN>
WEIR_INLINE double AlternatingSeries(double y) {
  if constexpr (kN > 16) {
    return 1;
  } else {
    return 1 - y * (1.0 / (kN * (kN + 1))) * AlternatingSeries<kN + 2>(y);
  }
}

// For a positive, normal x.
WEIR_INLINE double Log(double x) {
  constexpr int64_t kRootOfHalf = 0x3FE6A09E667F3BCD;

  const auto bits = BitCast<int64_t>(x);
  const int64_t exponent = (bits - kRootOfHalf) >> 52;
  const auto near_one = BitCast<double>(bits - exponent * (int64_t{1} << 52));
  const double s = (near_one - 1) / (near_one + 1);
  return static_cast<double>(exponent) * std::numbers::ln2 + 2 * s * OddSeries<1>(s * s);
}

struct Point {
  double x, y;
};

// Two independent standard normals, by Box and Muller's transform.
WEIR_INLINE Point Normals(Block bits) {
  constexpr double kQuarterTurn = std::numbers::pi / 2;
  const double radius = sqrt(-2 * Log(1 - Fraction<double>(bits.low)));
  const double quarters = 4 * Fraction<double>(bits.high);
  const int whole = static_cast<int>(2 * quarters + 1) / 2;
  const double angle = (quarters - whole) * kQuarterTurn;
  Point point = {radius * AlternatingSeries<1>(angle * angle),
                 radius * angle * AlternatingSeries<2>(angle * angle)};
  if ((whole & 1) != 0) point = {-point.y, point.x};
  return (whole & 2) != 0 ? Point{-point.x, -point.y} : point;
}

template <typename T>
struct Pair {
  T even, odd;
};

// Pair i comes from the counter (i, kIsNormal), so the two distributions are independent under one
// seed.
template <typename T, bool kIsNormal>
WEIR_INLINE Pair<T> Draw(uint64_t pair, uint64_t seed) {
  const Block bits = Philox({pair, kIsNormal ? 1U : 0U}, seed);
  if constexpr (kIsNormal) {
    const Point point = Normals(bits);
    return {static_cast<T>(point.x), static_cast<T>(point.y)};
  } else {
    return {Fraction<T>(bits.low), Fraction<T>(bits.high)};
  }
}

}  // namespace draws

// A loop body over 1 x (the pairs that have any of the cells).
template <typename T>
struct DrawPairs {
  T* cells;
  int64_t first;  // The position of cells[0] in the whole matrix.
  int64_t count;
  int64_t seed;
  const int64_t* seed_on_device;  // If not null, in place of `seed`.
  bool is_normal;

  WEIR_INLINE int64_t Seed() const { return seed_on_device != nullptr ? *seed_on_device : seed; }

  WEIR_INLINE void operator()(int64_t, int64_t i) const {
    const int64_t pair = first / 2 + i;
    const draws::Pair<T> drawn =
        is_normal ? draws::Draw<T, true>(pair, Seed()) : draws::Draw<T, false>(pair, Seed());
    const int64_t at = 2 * pair - first;
    if (at >= 0) cells[at] = drawn.even;
    if (at + 1 < count) cells[at + 1] = drawn.odd;
  }

  // The same for a range on the CPU, in vector instructions.
  void Run(int64_t, int64_t begin, int64_t end) const;
};

}  // namespace weir

#endif  // WEIR_KERNELS_DENSE_DRAWS_H_
