// The two 16-bit cell types. Generated kernels get this file as text, so under NVRTC it includes
// nothing.

#ifndef WEIR_HALF_H_
#define WEIR_HALF_H_

#ifdef __CUDACC_RTC__
using uint16_t = unsigned short;
using uint32_t = unsigned;
#else
#include <cstdint>
#include <cstring>
#include <limits>
#pragma GCC visibility push(default)
#endif

#ifdef __CUDACC__
#define WEIR_HOST_DEVICE __host__ __device__ __forceinline__
#else
#define WEIR_HOST_DEVICE
#endif

namespace weir {

// A sign, an exponent and a fraction in two bytes. It only stores a number: it converts to float,
// exactly, wherever one is wanted, and so arithmetic on it gives floats.
template <int kExponentBits>
class Float16 {
 public:
  Float16() = default;

  // These round once, to the nearest value and to the even one of two. Too large a number gives
  // infinity.
  WEIR_HOST_DEVICE explicit Float16(float number) : bits_(Rounded(number)) {}
  WEIR_HOST_DEVICE explicit Float16(double number) : Float16(ToOddFloat(number)) {}
  template <typename Integer>
    requires requires(Integer number) { number % 2; }
  WEIR_HOST_DEVICE explicit Float16(Integer number) : Float16(ToOddReal(number)) {}
  template <int kOtherBits>
  WEIR_HOST_DEVICE explicit Float16(Float16<kOtherBits> number)
      : Float16(static_cast<float>(number)) {}

  WEIR_HOST_DEVICE operator float() const {  // NOLINT(google-explicit-constructor)
    const uint32_t word = uint32_t{bits_} << 16;
    if constexpr (kExponentBits == 8) {
      return As<float>(word);
    } else {
#ifdef __CUDA_ARCH__
      float number;
      asm("cvt.f32.f16 %0, %1;" : "=f"(number) : "h"(bits_));
      return number;
#else
      const uint32_t size = (word & ~kSign) >> 3;
      const uint32_t normal = size + (size >= 31U << 23 ? 2 * kRebias : kRebias);
      const float subnormal = As<float>(normal + (1U << 23)) - 0x1p-14F;
      return As<float>((word & kSign) | (size < 1U << 23 ? As<uint32_t>(subnormal) : normal));
#endif
    }
  }

  WEIR_HOST_DEVICE static constexpr Float16 FromBits(uint16_t bits) {
    Float16 cell = {};
    cell.bits_ = bits;
    return cell;
  }
  WEIR_HOST_DEVICE constexpr uint16_t bits() const { return bits_; }

 private:
  static constexpr uint32_t kSign = 0x80000000;  // Of a float, as is the next.
  static constexpr uint32_t kInfinity = 0x7f800000;
  static constexpr uint32_t kRebias = (127 - 15) << 23;  // From a half's exponent to a float's.
  static constexpr uint16_t kNan = 0x7fff;               // The one that a GPU gives.

  template <typename To, typename From>
  WEIR_HOST_DEVICE static To As(From from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
  }

  // Drops the low bits, rounding to even.
  WEIR_HOST_DEVICE static uint32_t Shortened(uint32_t word, int dropped) {
    return (word + (1U << (dropped - 1)) - 1 + (word >> dropped & 1)) >> dropped;
  }

  WEIR_HOST_DEVICE static uint16_t Rounded(float number) {
#ifdef __CUDA_ARCH__
    if constexpr (kExponentBits == 5) {
      uint16_t bits;
      asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(number));
      return bits;
    } else if constexpr (__CUDA_ARCH__ >= 800) {
      uint32_t pair;  // The instruction for one number is several times slower.
      asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(0.0F), "f"(number));
      return static_cast<uint16_t>(pair);
    } else {
      return RoundedByBits(number);
    }
#else
    return RoundedByBits(number);
#endif
  }

  WEIR_HOST_DEVICE static uint16_t RoundedByBits(float number) {
    const auto word = As<uint32_t>(number);
    const uint32_t size = word & ~kSign;
    uint32_t bits = Shortened(size, 16);
    if constexpr (kExponentBits == 5) {
      // Floats near 0.5 are as far apart as subnormal halves.
      const uint32_t subnormal = As<uint32_t>(As<float>(size) + 0.5F) - As<uint32_t>(0.5F);
      bits = size < As<uint32_t>(0x1p-14F) ? subnormal : Shortened(size - kRebias, 13);
      bits = bits < 0x7c00 ? bits : 0x7c00;
    }
    return static_cast<uint16_t>(size > kInfinity ? kNan : (word & kSign) >> 16 | bits);
  }

  // Where these two must round, they take the neighbour whose last bit is 1. Rounding that again
  // gives what rounding the number itself would.
  WEIR_HOST_DEVICE static float ToOddFloat(double number) {
    const auto nearest = static_cast<float>(number);
    const bool is_above = nearest > number;
    if (!is_above && !(nearest < number)) return nearest;
    return As<float>((As<uint32_t>(nearest) - (is_above == (number > 0) ? 1 : 0)) | 1);
  }
  template <typename Integer>
  WEIR_HOST_DEVICE static auto ToOddReal(Integer number) {
    if constexpr (sizeof number < sizeof(float)) {
      return static_cast<float>(number);
    } else if constexpr (sizeof number < sizeof(double)) {
      return static_cast<double>(number);
    } else {
      constexpr Integer kLast = 1 << 11;
      const Integer low = number & (kLast - 1);
      const bool is_exact = number / (kLast << 42) == 0 || low == 0;
      return static_cast<double>(is_exact ? number : (number - low) | kLast);
    }
  }

  uint16_t bits_;
};

// IEEE 754's binary16: 11 significant bits, up to 65,504.
using Half = Float16<5>;
// The upper half of a float: 8 significant bits, with a float's range.
using BFloat16 = Float16<8>;

}  // namespace weir

#undef WEIR_HOST_DEVICE

#ifndef __CUDACC_RTC__
// NOLINTBEGIN(readability-identifier-naming,bugprone-std-namespace-modification)
template <int kExponentBits>
struct std::numeric_limits<weir::Float16<kExponentBits>> {
  using T = weir::Float16<kExponentBits>;

  static constexpr bool is_specialized = true, is_signed = true, is_integer = false,
                        is_exact = false, has_infinity = true, has_quiet_NaN = true;
  static constexpr int radix = 2, digits = 16 - kExponentBits;
  static constexpr int max_exponent = 1 << (kExponentBits - 1), min_exponent = 3 - max_exponent;

  static constexpr T denorm_min() { return T::FromBits(1); }
  static constexpr T min() { return T::FromBits(1 << (digits - 1)); }
  static constexpr T epsilon() { return T::FromBits((max_exponent - digits) * min().bits()); }
  static constexpr T infinity() { return T::FromBits(0x8000 - min().bits()); }
  static constexpr T max() { return T::FromBits(infinity().bits() - 1); }
  static constexpr T lowest() { return T::FromBits(0x8000 | max().bits()); }
  static constexpr T quiet_NaN() { return T::FromBits(0x7fff); }
};
// NOLINTEND(readability-identifier-naming,bugprone-std-namespace-modification)
#pragma GCC visibility pop
#endif

#endif  // WEIR_HALF_H_
