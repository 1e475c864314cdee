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

// X(name, number of operands, whether it takes int64, the result for operands a, b and c of type T)
// clang-format off
#define WEIR_CELL_OPS(X)                                         \
  X(Add,          2, false, a + b)                               \
  X(Subtract,     2, false, a - b)                               \
  X(Multiply,     2, false, a * b)                               \
  X(Divide,       2, false, a / b)                               \
  X(Pow,          2, false, pow(a, b))                           \
  X(Mod,          2, false, FlooredRemainder(a, b))              \
  X(FloorDivide,  2, false, FlooredQuotient(a, b))               \
  X(Minimum,      2, true,  a < b || IsNotANumber(a) ? a : b)    \
  X(Maximum,      2, true,  a > b || IsNotANumber(a) ? a : b)    \
  X(Equal,        2, true,  a == b)                              \
  X(NotEqual,     2, true,  a != b)                              \
  X(Less,         2, true,  a < b)                               \
  X(LessEqual,    2, true,  a <= b)                              \
  X(Greater,      2, true,  a > b)                               \
  X(GreaterEqual, 2, true,  a >= b)                              \
  X(And,          2, true,  a != 0 && b != 0)                    \
  X(Or,           2, true,  a != 0 || b != 0)                    \
  X(Not,          1, true,  a == 0)                              \
  X(Where,        3, true,  a != 0 ? b : c)                      \
  X(IsNan,        1, true,  IsNotANumber(a))                     \
  X(Negate,       1, false, -a)                                  \
  X(Abs,          1, false, fabs(a))                             \
  X(Sign,         1, false, a > 0 ? 1 : a < 0 ? -1 : a == 0 ? 0 : a) \
  X(Sqrt,         1, false, sqrt(a))                             \
  X(Exp,          1, false, exp(a))                              \
  X(Log,          1, false, log(a))                              \
  X(Log1p,        1, false, log1p(a))                            \
  X(Round,        1, false, rint(a))                             \
  X(Floor,        1, false, floor(a))                            \
  X(Ceil,         1, false, ceil(a))                             \
  X(Sin,          1, false, sin(a))                              \
  X(Cos,          1, false, cos(a))                              \
  X(Tan,          1, false, tan(a))                              \
  X(Asin,         1, false, asin(a))                             \
  X(Acos,         1, false, acos(a))                             \
  X(Atan,         1, false, atan(a))                             \
  X(Sinh,         1, false, sinh(a))                             \
  X(Cosh,         1, false, cosh(a))                             \
  X(Tanh,         1, false, tanh(a))                             \
  X(Sigmoid,      1, false, 1 / (1 + exp(-a)))                   \
  X(Relu,         1, false, a <= 0 ? 0 : a)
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

template <typename T>
inline constexpr bool kIsInteger = static_cast<T>(0.5) == 0;

// C++ leaves a conversion out of int64's range undefined, and the devices differ. Here it
// saturates, and NaN gives 0.
template <typename To, typename From>
WEIR_INLINE To Convert(From a) {
  if constexpr (kIsInteger<To> && !kIsInteger<From>) {
    constexpr int64_t kLargest = 0x7fffffffffffffff;
    if (IsNotANumber(a)) return 0;
    if (a >= From{0x1p63}) return kLargest;
    if (a <= From{-0x1p63}) return -kLargest - 1;
  }
  return static_cast<To>(a);
}

#define WEIR_DEFINE_SCALAR_FUNCTION(name, arity, takes_int64, expression)       \
  template <typename T>                                                         \
  WEIR_INLINE T name(T a, [[maybe_unused]] T b = 0, [[maybe_unused]] T c = 0) { \
    return static_cast<T>(expression);                                          \
  }
WEIR_CELL_OPS(WEIR_DEFINE_SCALAR_FUNCTION)
#undef WEIR_DEFINE_SCALAR_FUNCTION

}  // namespace weir::scalar

#endif  // WEIR_BASE_CELL_OPS_H_
