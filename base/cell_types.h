// The cell types as C++ sees them, and conversions between them. Compiled for the CPU, by nvcc and,
// as text, by NVRTC. So this file may include no other library's header under NVRTC.

#ifndef WEIR_BASE_CELL_TYPES_H_
#define WEIR_BASE_CELL_TYPES_H_

#ifndef __CUDACC_RTC__
#include <math.h>    // NOLINT(modernize-deprecated-headers): CUDA's overloads are global too.
#include <stdint.h>  // NOLINT(modernize-deprecated-headers)
#else
using uint8_t = unsigned char;
using int32_t = int;
using int64_t = long;
using uint64_t = unsigned long;
#endif

#include "weir/half.h"

#ifdef __CUDACC__
#define WEIR_INLINE __host__ __device__ __forceinline__
#else
#define WEIR_INLINE inline
#endif

namespace weir::scalar {

template <typename T>
struct Computing {
  using Type = T;
};
template <int kExponentBits>
struct Computing<Float16<kExponentBits>> {
  using Type = float;
};
template <>
struct Computing<uint8_t> {
  using Type = int32_t;
};

// What arithmetic on a T is done in. It holds every T.
template <typename T>
using ComputeType = typename Computing<T>::Type;

template <typename T>
inline constexpr bool kIsInteger = static_cast<ComputeType<T>>(0.5) == 0;

// The limits of an integer type.
template <typename T>
inline constexpr T kLargest =
    static_cast<T>(~0UL >> (64 - 8 * sizeof(T) + (static_cast<T>(-1) < T{1} ? 1 : 0)));
template <typename T>
inline constexpr T kLeast = static_cast<T>(~kLargest<T>);

// Which cell types an operator's scalar code is for.
enum class Takes : uint8_t { kAny, kFloating, kIntegers };

template <Takes kWhich, typename T>
inline constexpr bool kTakes =
    // NOLINTNEXTLINE(google-readability-casting,modernize-avoid-c-style-cast): there is no cast.
    kWhich == Takes::kAny || (kWhich == Takes::kIntegers) == kIsInteger<T>;

template <typename T>
WEIR_INLINE bool IsNotANumber(T a) {
  return a != a;  // NOLINT(misc-redundant-expression): works for integers too, and under NVRTC.
}

// To a floating type it rounds once. C++ leaves a conversion out of an integer's range undefined,
// and the devices differ. Here it saturates, and NaN gives 0.
template <typename To, typename From>
WEIR_INLINE To Convert(From cell) {
  if constexpr (kIsInteger<To> && (!kIsInteger<From> || sizeof(To) < sizeof(From))) {
    using Wide = ComputeType<From>;
    const Wide a = cell;
    if (IsNotANumber(a)) return 0;
    if (a >= static_cast<Wide>(kLargest<To>)) return kLargest<To>;
    if (a <= static_cast<Wide>(kLeast<To>)) return kLeast<To>;
  }
  return static_cast<To>(cell);
}

}  // namespace weir::scalar

#endif  // WEIR_BASE_CELL_TYPES_H_
