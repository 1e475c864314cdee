// The table of cell-wise operators. Each scalar function is written once, here, and compiled for
// the CPU and, as text, by NVRTC.

#ifndef WEIR_BASE_CELL_OPS_H_
#define WEIR_BASE_CELL_OPS_H_

#include "base/cell_types.h"

// X(name, the cell types T that it Takes, the result for operands a, b and c). The operands are of
// T's ComputeType, and the result is rounded to T or wraps round.
// clang-format off
#define WEIR_CELL_OPS(X)                                               \
  X(Add,          kAny,      Wrapping(a) + Wrapping(b))                \
  X(Subtract,     kAny,      Wrapping(a) - Wrapping(b))                \
  X(Multiply,     kAny,      Wrapping(a) * Wrapping(b))                \
  X(Divide,       kFloating, a / b)                                    \
  X(Pow,          kAny,      Power(a, b))                              \
  X(Mod,          kAny,      FlooredRemainder(a, b))                   \
  X(FloorDivide,  kAny,      FlooredQuotient(a, b))                    \
  X(Minimum,      kAny,      a < b || IsNotANumber(a) ? a : b)         \
  X(Maximum,      kAny,      a > b || IsNotANumber(a) ? a : b)         \
  X(Equal,        kAny,      a == b)                                   \
  X(NotEqual,     kAny,      a != b)                                   \
  X(Less,         kAny,      a < b)                                    \
  X(LessEqual,    kAny,      a <= b)                                   \
  X(Greater,      kAny,      a > b)                                    \
  X(GreaterEqual, kAny,      a >= b)                                   \
  X(And,          kAny,      a != 0 && b != 0)                         \
  X(Or,           kAny,      a != 0 || b != 0)                         \
  X(Not,          kAny,      a == 0)                                   \
  X(Where,        kAny,      a != 0 ? b : c)                           \
  X(IsNan,        kAny,      IsNotANumber(a))                          \
  X(IsInf,        kAny,      IsNotANumber(a * 0) != IsNotANumber(a))   \
  X(Negate,       kAny,      Negated(a))                               \
  X(Abs,          kAny,      Magnitude(a))                             \
  X(Sign,         kAny,      a > 0 ? 1 : a < 0 ? -1 : a == 0 ? 0 : a)  \
  X(Sqrt,         kFloating, sqrt(a))                                  \
  X(Exp,          kFloating, exp(a))                                   \
  X(Expm1,        kFloating, expm1(a))                                 \
  X(Log,          kFloating, log(a))                                   \
  X(Log1p,        kFloating, log1p(a))                                 \
  X(Round,        kFloating, rint(a))                                  \
  X(Floor,        kFloating, floor(a))                                 \
  X(Ceil,         kFloating, ceil(a))                                  \
  X(Sin,          kFloating, sin(a))                                   \
  X(Cos,          kFloating, cos(a))                                   \
  X(Tan,          kFloating, tan(a))                                   \
  X(Asin,         kFloating, asin(a))                                  \
  X(Acos,         kFloating, acos(a))                                  \
  X(Atan,         kFloating, atan(a))                                  \
  X(Sinh,         kFloating, sinh(a))                                  \
  X(Cosh,         kFloating, cosh(a))                                  \
  X(Tanh,         kFloating, tanh(a))                                  \
  X(Sigmoid,      kFloating, Logistic(a))                              \
  X(Relu,         kAny,      a <= 0 ? 0 : a)                           \
  X(Erf,          kFloating, erf(a))                                   \
  X(Gelu,         kFloating, GaussianUnit<T>(a))                       \
  X(Softplus,     kFloating, (a > 0 ? a : 0) + log1p(exp(-fabs(a))))   \
  X(Lgamma,       kFloating, LogOfGamma(a))                            \
  X(NormalCdf,    kFloating, NormalBelow(a))                           \
  X(NormalQuantile, kFloating, InverseOfNormal(a))                     \
  X(BitAnd,       kIntegers, a & b)                                    \
  X(BitOr,        kIntegers, a | b)                                    \
  X(BitXor,       kIntegers, a ^ b)                                    \
  X(BitNot,       kIntegers, ~a)                                       \
  X(ShiftLeft,    kIntegers, IsShift(b) ? Wrapping(a) << b : 0)        \
  X(ShiftRight,   kIntegers, IsShift(b) ? a >> b : a < 0 ? -1 : 0)
// clang-format on

namespace weir::scalar {

// An integer as unsigned, whose overflow is defined. Any other number as it is.
template <typename T>
WEIR_INLINE auto Wrapping(T a) {
  if constexpr (!kIsInteger<T>) {
    return a;
  } else if constexpr (sizeof a == sizeof(uint64_t)) {
    return static_cast<uint64_t>(a);
  } else {
    return static_cast<uint32_t>(a);
  }
}

template <typename T>
WEIR_INLINE T Negated(T a) {
  return static_cast<T>(-Wrapping(a));
}

template <typename T>
WEIR_INLINE T Magnitude(T a) {
  if constexpr (kIsInteger<T>) {
    return a < 0 ? Negated(a) : a;
  } else {
    return fabs(a);
  }
}

template <typename T>
WEIR_INLINE bool IsShift(T count) {
  return Wrapping(count) < 8 * sizeof count;
}

// An integer's negative power is rounded towards 0, and 0 has only 0 for one.
template <typename T>
WEIR_INLINE T Power(T a, T b) {
  if constexpr (kIsInteger<T>) {
    if (b < 0 && a != 1 && a != -1) return 0;
    auto power = Wrapping(T{1});
    for (auto square = Wrapping(a), left = Wrapping(b); left != 0; left /= 2, square *= square) {
      if (left % 2 != 0) power *= square;
    }
    return static_cast<T>(power);
  } else {
    return pow(a, b);
  }
}

// The remainder with the sign of the divisor, as in Python.
template <typename T>
WEIR_INLINE T FlooredRemainder(T a, T b) {
  T truncated = 0;
  if constexpr (kIsInteger<T>) {
    if (b != 0 && b != -1) truncated = a % b;
    if (truncated == 0) return 0;
  } else {
    truncated = fmod(a, b);
    if (truncated == 0) return copysign(T{0}, b);
  }
  return (truncated < 0) != (b < 0) ? truncated + b : truncated;
}

// The quotient that goes with FlooredRemainder. floor(a / b) would give 10 for 1 and 0.1, not 9.
template <typename T>
WEIR_INLINE T FlooredQuotient(T a, T b) {
  if constexpr (kIsInteger<T>) {
    if (b == 0) return 0;
    if (b == -1) return Negated(a);
    return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
  } else {
    if (b == 0) return a / b;
    const T truncated = fmod(a, b);
    const bool borrows = truncated != 0 && (truncated < 0) != (b < 0);
    const T nearly_whole = (a - truncated) / b - (borrows ? T{1} : T{0});
    if (nearly_whole == 0) return copysign(T{0}, a / b);
    const T below = floor(nearly_whole);
    return nearly_whole - below > T{0.5} ? below + 1 : below;
  }
}

// exp(-a) would overflow while the result is still above 0.
template <typename T>
WEIR_INLINE T Logistic(T a) {
  const T small = exp(-fabs(a));
  return (a < 0 ? small : 1) / (1 + small);
}

// The coefficients start with the highest power's.
template <typename T, typename... Rest>
WEIR_INLINE T Polynomial(T x, T sum, Rest... rest) {
  ((sum = fma(sum, x, rest)), ...);
  return sum;
}

// From this far out, t times NormalTail(t) rounds to a zero of type T.
template <typename T>
inline constexpr int kTailEnd = sizeof(T) == sizeof(double) ? 39 : 15;
template <>
inline constexpr int kTailEnd<Half> = 6;
template <>
inline constexpr int kTailEnd<BFloat16> = 14;

// The chance that a standard normal exceeds t, from 0 to kTailEnd, with a relative error that suits
// a result of type T. The rounding of erfc's argument would cost t^2 roundings of the result, so it
// is made up for.
template <typename T>
WEIR_INLINE ComputeType<T> NormalTail(ComputeType<T> t) {
  constexpr double kNearRootOfHalf = 0x1.6a09e667f3bcdp-1;
  constexpr auto kHigh = static_cast<T>(kNearRootOfHalf);
  constexpr auto kLow = static_cast<T>(kNearRootOfHalf - kHigh - 0x1.bdd3413b26456p-55);
  const T argument = t * kHigh;
  const T lost = fma(t, kLow, fma(t, kHigh, -argument));
  return erfc(argument) * fma(-argument, lost, T{0.5});
}

// These two polynomials are minimax fits of its binary logarithm. Their errors are under a
// hundredth of the spacing of their type.
template <>
WEIR_INLINE float NormalTail<Half>(float t) {
  float power = Polynomial(t, 3.24348221e-05F, -0.000748751801F, 0.0079469569F, -0.0530728325F,
                           -0.459130049F, -1.15106869F, -1.0F);
#ifdef __CUDA_ARCH__
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(power));  // exp2f(), less its care for subnormals.
#else
  power = exp2f(power);
#endif
  return power;
}

template <>
WEIR_INLINE float NormalTail<BFloat16>(float t) {
  return exp2f(Polynomial(t, -1.96323602e-09F, 1.42681984e-07F, -4.56092221e-06F, 8.48925047e-05F,
                          -0.00103043579F, 0.00871064607F, -0.0540750399F, -0.458614975F,
                          -1.15110672F, -1.0F));
}

// a times the chance that a standard normal is below it. 1 + erf would cancel for a negative a.
template <typename T>
WEIR_INLINE ComputeType<T> GaussianUnit(ComputeType<T> a) {
  const ComputeType<T> t = fmin(fabs(a), ComputeType<T>{kTailEnd<T>});
  return fma(-t, NormalTail<T>(t), a < 0 ? 0 : a);
}

// The C library's lgamma() writes the sign to a global, which threads would race for.
template <typename T>
WEIR_INLINE T LogOfGamma(T a) {
#ifdef __CUDA_ARCH__
  return lgamma(a);
#else
  int sign = 0;
  return static_cast<T>(lgamma_r(a, &sign));
#endif
}

template <typename T>
WEIR_INLINE T NormalBelow(T a) {
  const T tail = NormalTail<T>(fmin(fabs(a), T{kTailEnd<T>}));
  return a < 0 ? tail : IsNotANumber(a) ? a : 1 - tail;
}

// The C library has none, so the CPU uses the rational functions of Wichura's algorithm AS 241.
template <typename T>
WEIR_INLINE T InverseOfNormal(T chance) {
#ifdef __CUDA_ARCH__
  if constexpr (sizeof(T) == sizeof(float)) {
    return normcdfinvf(chance);
  } else {
    return normcdfinv(chance);
  }
#else
  const double p = chance;
  const double q = p - 0.5;
  if (fabs(q) <= 0.425) {
    const double r = 0.180625 - q * q;
    return static_cast<T>(
        q *
        Polynomial(r, 2509.0809287301227, 33430.57558358813, 67265.7709270087, 45921.95393154987,
                   13731.69376550946, 1971.5909503065513, 133.14166789178438, 3.3871328727963665) /
        Polynomial(r, 5226.495278852854, 28729.085735721943, 39307.89580009271, 21213.794301586597,
                   5394.196021424751, 687.1870074920579, 42.31333070160091, 1.0));
  }
  double t = sqrt(-log(q < 0 ? p : 1 - p));
  if (t <= 5) {
    t = Polynomial(t - 1.6, 0.0007745450142783414, 0.022723844989269184, 0.2417807251774506,
                   1.2704582524523684, 3.6478483247632045, 5.769497221460691, 4.630337846156546,
                   1.4234371107496835) /
        Polynomial(t - 1.6, 1.0507500716444169e-09, 0.0005475938084995345, 0.015198666563616457,
                   0.14810397642748008, 0.6897673349851, 1.6763848301838038, 2.053191626637759,
                   1.0);
  } else if (isfinite(t)) {
    t = Polynomial(t - 5, 2.0103343992922881e-07, 2.7115555687434876e-05, 0.0012426609473880784,
                   0.026532189526576124, 0.29656057182850487, 1.7848265399172913, 5.463784911164114,
                   6.657904643501103) /
        Polynomial(t - 5, 2.0442631033899397e-15, 1.421511758316446e-07, 1.8463183175100548e-05,
                   0.0007868691311456133, 0.014875361290850615, 0.1369298809227358,
                   0.599832206555888, 1.0);
  }
  return static_cast<T>(copysign(t, q));
#endif
}

#define WEIR_DEFINE_SCALAR_FUNCTION(name, takes, expression)                \
  template <typename T>                                                     \
  WEIR_INLINE T name(T first, T second = T(), T third = T()) {              \
    [[maybe_unused]] const ComputeType<T> a = first, b = second, c = third; \
    return static_cast<T>(static_cast<ComputeType<T>>(expression));         \
  }
WEIR_CELL_OPS(WEIR_DEFINE_SCALAR_FUNCTION)
#undef WEIR_DEFINE_SCALAR_FUNCTION

}  // namespace weir::scalar

#endif  // WEIR_BASE_CELL_OPS_H_
