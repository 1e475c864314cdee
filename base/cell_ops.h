// The table of cell-wise operators. Each scalar function is written once, here, and compiled for
// the CPU and, as text, by NVRTC. So this file may include nothing under NVRTC.

#ifndef WEIR_BASE_CELL_OPS_H_
#define WEIR_BASE_CELL_OPS_H_

#ifndef __CUDACC_RTC__
#include <math.h>    // NOLINT(modernize-deprecated-headers): CUDA's overloads are global too.
#include <stdint.h>  // NOLINT(modernize-deprecated-headers)
#else
using int64_t = long;
#endif

#ifdef __CUDACC__
#define WEIR_INLINE __host__ __device__ __forceinline__
#else
#define WEIR_INLINE inline
#endif

// X(name, whether it takes int64, the result for operands a, b and c of type T)
// clang-format off
#define WEIR_CELL_OPS(X)                                         \
  X(Add,          false, a + b)                                  \
  X(Subtract,     false, a - b)                                  \
  X(Multiply,     false, a * b)                                  \
  X(Divide,       false, a / b)                                  \
  X(Pow,          false, pow(a, b))                              \
  X(Mod,          false, FlooredRemainder(a, b))                 \
  X(FloorDivide,  false, FlooredQuotient(a, b))                  \
  X(Minimum,      true,  a < b || IsNotANumber(a) ? a : b)       \
  X(Maximum,      true,  a > b || IsNotANumber(a) ? a : b)       \
  X(Equal,        true,  a == b)                                 \
  X(NotEqual,     true,  a != b)                                 \
  X(Less,         true,  a < b)                                  \
  X(LessEqual,    true,  a <= b)                                 \
  X(Greater,      true,  a > b)                                  \
  X(GreaterEqual, true,  a >= b)                                 \
  X(And,          true,  a != 0 && b != 0)                       \
  X(Or,           true,  a != 0 || b != 0)                       \
  X(Not,          true,  a == 0)                                 \
  X(Where,        true,  a != 0 ? b : c)                         \
  X(IsNan,        true,  IsNotANumber(a))                        \
  X(Negate,       false, -a)                                     \
  X(Abs,          false, fabs(a))                                \
  X(Sign,         false, a > 0 ? 1 : a < 0 ? -1 : a == 0 ? 0 : a) \
  X(Sqrt,         false, sqrt(a))                                \
  X(Exp,          false, exp(a))                                 \
  X(Log,          false, log(a))                                 \
  X(Log1p,        false, log1p(a))                               \
  X(Round,        false, rint(a))                                \
  X(Floor,        false, floor(a))                               \
  X(Ceil,         false, ceil(a))                                \
  X(Sin,          false, sin(a))                                 \
  X(Cos,          false, cos(a))                                 \
  X(Tan,          false, tan(a))                                 \
  X(Asin,         false, asin(a))                                \
  X(Acos,         false, acos(a))                                \
  X(Atan,         false, atan(a))                                \
  X(Sinh,         false, sinh(a))                                \
  X(Cosh,         false, cosh(a))                                \
  X(Tanh,         false, tanh(a))                                \
  X(Sigmoid,      false, Logistic(a))                             \
  X(Relu,         false, a <= 0 ? 0 : a)
// clang-format on

namespace weir::scalar {

template <typename T>
WEIR_INLINE bool IsNotANumber(T a) {
  return a != a;  // NOLINT(misc-redundant-expression): works for int64 too, and under NVRTC.
}

// The remainder with the sign of the divisor, as in Python.
template <typename T>
WEIR_INLINE T FlooredRemainder(T a, T b) {
  const T truncated = fmod(a, b);
  if (truncated == 0) return copysign(T{0}, b);
  return (truncated < 0) != (b < 0) ? truncated + b : truncated;
}

// The quotient that goes with FlooredRemainder. floor(a / b) would give 10 for 1 and 0.1, not 9.
template <typename T>
WEIR_INLINE T FlooredQuotient(T a, T b) {
  if (b == 0) return a / b;
  const T truncated = fmod(a, b);
  const bool borrows = truncated != 0 && (truncated < 0) != (b < 0);
  const T nearly_whole = (a - truncated) / b - (borrows ? T{1} : T{0});
  if (nearly_whole == 0) return copysign(T{0}, a / b);
  const T below = floor(nearly_whole);
  return nearly_whole - below > T{0.5} ? below + 1 : below;
}

// exp(-a) would overflow while the result is still above 0.
template <typename T>
WEIR_INLINE T Logistic(T a) {
  const T small = exp(-fabs(a));
  return (a < 0 ? small : 1) / (1 + small);
}

template <typename T>
inline constexpr bool kIsInteger = static_cast<T>(0.5) == 0;

// C++ leaves a conversion out of an integer's range undefined, and the devices differ. Here it
// saturates, and NaN gives 0.
template <typename To, typename From>
WEIR_INLINE To Convert(From a) {
  if constexpr (kIsInteger<To> && !kIsInteger<From>) {
    constexpr int kSignBits = static_cast<To>(-1) < To{1} ? 1 : 0;
    constexpr auto kLargest = static_cast<To>(~0UL >> (64 - 8 * sizeof(To) + kSignBits));
    constexpr auto kLeast = static_cast<To>(~kLargest);
    if (IsNotANumber(a)) return 0;
    if (a >= static_cast<From>(kLargest)) return kLargest;
    if (a <= static_cast<From>(kLeast)) return kLeast;
  }
  return static_cast<To>(a);
}

#define WEIR_DEFINE_SCALAR_FUNCTION(name, takes_int64, expression)              \
  template <typename T>                                                         \
  WEIR_INLINE T name(T a, [[maybe_unused]] T b = 0, [[maybe_unused]] T c = 0) { \
    return static_cast<T>(expression);                                          \
  }
WEIR_CELL_OPS(WEIR_DEFINE_SCALAR_FUNCTION)
#undef WEIR_DEFINE_SCALAR_FUNCTION

}  // namespace weir::scalar

#endif  // WEIR_BASE_CELL_OPS_H_
