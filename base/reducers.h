// The table of reductions, compiled for the CPU, by nvcc and, as text, by NVRTC.
//
// A reducer's State starts as Start() and takes cells in ascending index order through Add().
// Seal() readies it for Merge(), which joins two states and gives the same bits whichever comes
// first. Merging with Start() changes nothing. Finish() gives the result over `count` cells.
//
// No state overflows or underflows where the result does not. Floats are carried in double, which
// also keeps their error from growing with the length. Doubles carry a second scale.

#ifndef WEIR_BASE_REDUCERS_H_
#define WEIR_BASE_REDUCERS_H_

#include "base/cell_ops.h"

// X(name, the cell types that it Takes, among float, double and int64). The rest of what is known
// of each is in InfoOf(), in op.cc.
#define WEIR_REDUCERS(X)                \
  X(Sum, kFloating)                     \
  X(SumOfSquares, kFloating)            \
  X(Product, kFloating)                 \
  X(Mean, kFloating)                    \
  X(Variance, kFloating)                \
  X(SampleVariance, kFloating)          \
  X(StandardDeviation, kFloating)       \
  X(SampleStandardDeviation, kFloating) \
  X(Min, kAny)                          \
  X(Max, kAny)                          \
  X(ArgMin, kAny)                       \
  X(ArgMax, kAny)                       \
  X(Dot, kFloating)                     \
  X(IntegerSum, kIntegers)              \
  X(IntegerProduct, kIntegers)

namespace weir::reducer {

WEIR_INLINE double Infinity() {
#ifdef __CUDA_ARCH__
  return __longlong_as_double(0x7ff0000000000000);
#else
  return HUGE_VAL;
#endif
}

// The value of T that no other is above, or below.
template <typename T, bool kLargest>
WEIR_INLINE T Extreme() {
  if constexpr (scalar::kIsInteger<T>) {
    return kLargest ? scalar::kLargest<T> : scalar::kLeast<T>;
  } else {
    return static_cast<T>(kLargest ? Infinity() : -Infinity());
  }
}

// The common case: the state is one number, and Self::Merge says how to join two.
template <typename Self, typename T, typename S>
struct Plain {  // NOLINT(bugprone-crtp-constructor-accessibility): it has only static members.
  using State = S;
  using Result = T;
  static WEIR_INLINE void Add(S& state, T cell, int64_t) { state = Self::Merge(state, cell); }
  static WEIR_INLINE S Seal(S state) { return state; }
  static WEIR_INLINE T Finish(S state, int64_t) { return static_cast<T>(state); }
};

// A sum in double, with no care for its range.
template <typename T>
struct Total : Plain<Total<T>, T, double> {
  static WEIR_INLINE double Start() { return 0; }
  static WEIR_INLINE double Merge(double a, double b) { return a + b; }
};

// The same sum at two scales. The second stands in where the first has left a double's range.
struct TwoSums {
  struct State {
    double plain, scaled;
  };
  using Result = double;
  static WEIR_INLINE State Start() { return {0, 0}; }
  static WEIR_INLINE State Seal(State state) { return state; }
  static WEIR_INLINE State Merge(State a, State b) {
    return {a.plain + b.plain, a.scaled + b.scaled};
  }
};

template <typename T>
struct Sum : Total<T> {
  static WEIR_INLINE T Quotient(double state, double divisor) {
    return static_cast<T>(state / divisor);
  }
};

template <>
struct Sum<double> : TwoSums {
  static WEIR_INLINE void Add(State& state, double cell, int64_t) {
    state = Merge(state, {cell, cell * 0x1p-64});
  }
  static WEIR_INLINE double Quotient(State state, double divisor) {
    return fabs(state.plain) < Infinity() ? state.plain / divisor : state.scaled / divisor * 0x1p64;
  }
  static WEIR_INLINE double Finish(State state, int64_t) { return Quotient(state, 1); }
};

template <typename T>
struct Mean : Sum<T> {
  static WEIR_INLINE T Finish(typename Sum<T>::State state, int64_t count) {
    return Sum<T>::Quotient(state, static_cast<double>(count));
  }
};

template <typename T>
struct SumOfSquares : Total<T> {
  static WEIR_INLINE void Add(double& state, double cell, int64_t) { state += cell * cell; }
};

template <>
struct SumOfSquares<double> : TwoSums {
  static WEIR_INLINE void Add(State& state, double cell, int64_t) {
    const double large = cell * 0x1p400;
    state = Merge(state, {cell * cell, large * large});
  }
  static WEIR_INLINE double Finish(State state, int64_t) {
    return state.plain < 0x1p-900 ? state.scaled * 0x1p-800 : state.plain;
  }
};

// The sum inside a matrix product, carried in T as BLAS carries it.
template <typename T>
struct Dot : Plain<Dot<T>, T, T> {
  static WEIR_INLINE T Start() { return 0; }
  static WEIR_INLINE T Merge(T a, T b) { return a + b; }
  // Whether a -0.0 survives would depend on how many empty states it has been merged with.
  static WEIR_INLINE T Finish(T state, int64_t) { return state + 0; }
};

// Some of the cells may overflow where all of them do not: 0, 1, 2... would give 0 times infinity.
// So the exponent is carried apart.
struct Scaled {
  double factor;  // 0, not finite, or within 2^500 of 1 either way.
  int64_t exponent;

  static WEIR_INLINE Scaled Of(double factor, int64_t exponent = 0) {
    const double size = fabs(factor);
    if ((size > 0x1p500 && size < Infinity()) || (size < 0x1p-500 && size > 0)) {
      int shift = 0;
      const double fraction = frexp(factor, &shift);
      return {fraction, exponent + shift};
    }
    return {factor, exponent};
  }
};

template <typename T>
struct Product {
  using State = Scaled;
  using Result = T;
  static WEIR_INLINE State Start() { return {1, 0}; }
  static WEIR_INLINE State Merge(State a, State b) {
    return Scaled::Of(a.factor * b.factor, a.exponent + b.exponent);
  }
  static WEIR_INLINE void Add(State& state, T cell, int64_t) {
    state = Merge(state, Scaled::Of(cell));
  }
  static WEIR_INLINE State Seal(State state) { return state; }
  static WEIR_INLINE T Finish(State state, int64_t) {
    if (state.exponent == 0) return static_cast<T>(state.factor);
    constexpr int64_t kPastRange = 2000;
    const int64_t exponent =
        scalar::Maximum(scalar::Minimum(state.exponent, kPastRange), -kPastRange);
    return static_cast<T>(ldexp(state.factor, static_cast<int>(exponent)));
  }
};

// These two wrap round, so no order of the cells shows.
template <typename T>
struct IntegerSum : Plain<IntegerSum<T>, T, T> {
  static WEIR_INLINE T Start() { return 0; }
  static WEIR_INLINE T Merge(T a, T b) { return scalar::Add(a, b); }
};

template <typename T>
struct IntegerProduct : Plain<IntegerProduct<T>, T, T> {
  static WEIR_INLINE T Start() { return 1; }
  static WEIR_INLINE T Merge(T a, T b) { return scalar::Multiply(a, b); }
};

template <typename T>
WEIR_INLINE bool HasMinus(T a) {
  if constexpr (scalar::kIsInteger<T>) {
    return a < 0;
  } else {
    return signbit(a);
  }
}

// Of 0.0 and -0.0, Min gives -0.0 and Max 0.0, so that the order of the cells never shows.
template <typename T>
struct Min : Plain<Min<T>, T, T> {
  static WEIR_INLINE T Start() { return Extreme<T, true>(); }
  static WEIR_INLINE T Merge(T a, T b) {
    return a < b || scalar::IsNotANumber(a) || (a == b && HasMinus(a)) ? a : b;
  }
};

template <typename T>
struct Max : Plain<Max<T>, T, T> {
  static WEIR_INLINE T Start() { return Extreme<T, false>(); }
  static WEIR_INLINE T Merge(T a, T b) {
    return a > b || scalar::IsNotANumber(a) || (a == b && HasMinus(b)) ? a : b;
  }
};

// The index of the first NaN or, if there is none, of the first extreme cell.
template <typename T, bool kLargest>
struct Arg {
  struct State {
    T cell;
    int64_t index;
  };
  using Result = int64_t;
  static WEIR_INLINE State Start() { return {Extreme<T, !kLargest>(), scalar::kLargest<int64_t>}; }
  static WEIR_INLINE bool Beats(T a, T b) {
    return (kLargest ? a > b : a < b) || (scalar::IsNotANumber(a) && !scalar::IsNotANumber(b));
  }
  static WEIR_INLINE State Merge(State a, State b) {
    return Beats(b.cell, a.cell) || (!Beats(a.cell, b.cell) && b.index < a.index) ? b : a;
  }
  static WEIR_INLINE void Add(State& state, T cell, int64_t index) {
    state = Merge(state, {cell, index});
  }
  static WEIR_INLINE State Seal(State state) { return state; }
  static WEIR_INLINE int64_t Finish(State state, int64_t) { return state.index; }
};

template <typename T>
using ArgMin = Arg<T, false>;
template <typename T>
using ArgMax = Arg<T, true>;

// Cells are summed as differences from an origin, the first of them, which keeps a large mean from
// cancelling and costs no division a cell. Once sealed, `sum` is the mean's distance from the
// origin and `squares` is about the mean. All three are of the cells times Scale().
template <typename T>
struct Moments {
  double count = 0, origin = 0, sum = 0, squares = 0;

  WEIR_INLINE double Scale() const { return 1; }
  WEIR_INLINE void MakeRoomFor(T) {}
  WEIR_INLINE void ShrinkTo(double) {}
};

// The scale brings the largest cell to between 2^-374 and 2^400, where the square of any difference
// that matters is a normal number.
template <>
struct Moments<double> {
  static constexpr double kStep = 0x1p-700;
  double count = 0, origin = 0, sum = 0, squares = 0, scale = 1 / kStep;

  WEIR_INLINE double Scale() const { return scale; }
  WEIR_INLINE void MakeRoomFor(double cell) {
    while (fabs(cell * scale) > 0x1p400 && scale > kStep) Shrink();
  }
  WEIR_INLINE void ShrinkTo(double other) {
    while (scale > other && scale > kStep && scale <= 1 / kStep) Shrink();
  }
  WEIR_INLINE void Shrink() {
    origin *= kStep;
    sum *= kStep;
    squares = squares * kStep * kStep;
    scale *= kStep;
  }
};

// Variance, or its root, in one pass.
template <typename T, int kLostDegrees, bool kIsRoot>
struct Spread {
  using State = Moments<T>;
  using Result = T;
  static WEIR_INLINE State Start() { return {}; }
  static WEIR_INLINE void Add(State& state, T cell, int64_t) {
    state.MakeRoomFor(cell);
    const double scaled = cell * state.Scale();
    if (state.count == 0) state.origin = scaled;
    const double difference = scaled - state.origin;
    state.count += 1;
    state.sum += difference;
    state.squares += difference * difference;
  }
  static WEIR_INLINE State Seal(State state) {
    if (state.count == 0) return state;
    const double mean = state.sum / state.count;
    const double squares = state.squares - state.sum * mean;
    state.sum = mean;
    state.squares = squares < 0 ? 0 : squares;
    return state;
  }
  static WEIR_INLINE State Merge(State a, State b) {
    if (a.count == 0) return b;
    if (b.count == 0) return a;
    a.ShrinkTo(b.Scale());
    b.ShrinkTo(a.Scale());
    const bool ordered = a.origin < b.origin || (a.origin == b.origin && a.sum <= b.sum);
    State low = ordered ? a : b;
    const State high = ordered ? b : a;
    const double count = low.count + high.count;
    const double gap = (high.origin - low.origin) + (high.sum - low.sum);
    const double share = high.count / count;
    low.squares = low.squares + high.squares + gap * gap * low.count * share;
    low.sum += gap * share;
    low.count = count;
    return low;
  }
  static WEIR_INLINE T Finish(State state, int64_t count) {
    const double variance =
        state.squares / static_cast<double>(count > kLostDegrees ? count - kLostDegrees : 0);
    const double scale = state.Scale();
    const double unit = scale > 1 ? 0x1p-700 : scale < 1 ? 0x1p700 : 1;
    return static_cast<T>(kIsRoot ? sqrt(variance) * unit : variance * unit * unit);
  }
};

template <typename T>
using Variance = Spread<T, 0, false>;
template <typename T>
using SampleVariance = Spread<T, 1, false>;
template <typename T>
using StandardDeviation = Spread<T, 0, true>;
template <typename T>
using SampleStandardDeviation = Spread<T, 1, true>;

// Writes result `offset` of `results` or, for a `count` of 0, leaves its state there to be joined
// with others later.
template <typename R>
WEIR_INLINE void Deliver(void* results, int64_t offset, typename R::State state, int64_t count) {
  if (count == 0) {
    static_cast<typename R::State*>(results)[offset] = state;
  } else {
    static_cast<typename R::Result*>(results)[offset] = R::Finish(state, count);
  }
}

}  // namespace weir::reducer

#endif  // WEIR_BASE_REDUCERS_H_
