// Exponents, and other arithmetic that the solvers' checks need on both devices.

#ifndef WEIR_KERNELS_SOLVERS_NUMBERS_H_
#define WEIR_KERNELS_SOLVERS_NUMBERS_H_

#include <cstdint>

#include "kernels/loop_body.h"

namespace weir {

template <typename T>
inline constexpr double kEpsilon = sizeof(T) == 4 ? 0x1p-23 : 0x1p-52;
// Of a finite number. That of the least normal one is 1 - kMostExponent.
template <typename T>
inline constexpr int kMostExponent = sizeof(T) == 4 ? 127 : 1023;

// The exponent of 0. It stays far below all others when a few of those are added to it.
inline constexpr int kNoExponent = -(1 << 29);

WEIR_INLINE bool IsExponent(int exponent) { return exponent > kNoExponent / 2; }
WEIR_INLINE int OrZero(int exponent) { return IsExponent(exponent) ? exponent : 0; }

// Of a line's nonzero cells.
struct Exponents {
  int most = kNoExponent;
  int sum = 0;
  int count = 0;

  WEIR_INLINE int ShortOf(int exponent) const { return count * exponent - sum; }
};

template <typename V>
WEIR_INLINE V Larger(V a, V b) {
  return a > b ? a : b;
}

// Ordered as magnitudes are, with NaN above infinity.
WEIR_INLINE int64_t MagnitudeBits(double x) { return BitCast<int64_t>(x) & INT64_MAX; }
WEIR_INLINE int32_t MagnitudeBits(float x) { return BitCast<int32_t>(x) & INT32_MAX; }

// floor(log2 |x|), also if x is subnormal. It is 1024 if x is not finite.
WEIR_INLINE int Exponent(double x) {
  const int field = static_cast<int>(MagnitudeBits(x) >> 52);
  if (field != 0) return field - 1023;
  return x == 0 ? kNoExponent : static_cast<int>(MagnitudeBits(x * 0x1p64) >> 52) - 1023 - 64;
}

// x 2^exponent, as ldexp gives it, but with one multiplication where that will do.
WEIR_INLINE double Scaled(double x, int exponent) {
  if (exponent < -1022 || exponent > 1023) return ldexp(x, exponent);
  return x * BitCast<double>(int64_t{exponent + 1023} << 52);
}
WEIR_INLINE float Scaled(float x, int exponent) {
  if (exponent < -126 || exponent > 127) return ldexpf(x, exponent);
  return x * BitCast<float>((exponent + 127) << 23);
}

// The second term corrects the first one's rounding, at a fraction of a division's latency.
template <typename T>
WEIR_INLINE T Quotient(T dividend, T divisor, T reciprocal) {
  const T estimate = dividend * reciprocal;
  return fma(fma(-estimate, divisor, dividend), reciprocal, estimate);
}

inline constexpr int64_t kUpperHalfBits = -(int64_t{1} << 27);

// The first 26 bits of x. The product of two such numbers is exact.
WEIR_INLINE double UpperHalf(double x) {
  return BitCast<double>(BitCast<int64_t>(x) & kUpperHalfBits);
}

// A sum that keeps its rounding errors, and so has twice a double's precision.
struct LongSum {
  double rounded = 0;
  double rest = 0;

  WEIR_INLINE void Add(double term) {
    const double sum = rounded + term;
    const double taken = sum - rounded;
    rest += (rounded - (sum - taken)) + (term - taken);
    rounded = sum;
  }
};

// A cell of a fixed matrix that looks random. Its sign is either, and its magnitude 0.5 to 1.5.
WEIR_INLINE float Noise(int64_t row, int col) {
  auto bits = static_cast<uint64_t>(row * 16 + col + 1);
  for (int round = 0; round < 3; ++round) bits = (bits ^ (bits >> 29)) * 0x9e3779b97f4a7c15;
  const float centred = static_cast<float>(static_cast<int>(bits >> 41)) * 0x1p-22F - 1;
  return centred + (centred < 0 ? -0.5F : 0.5F);
}

}  // namespace weir

#endif  // WEIR_KERNELS_SOLVERS_NUMBERS_H_
