// The table of reductions, compiled for the CPU, by nvcc and, as text, by NVRTC.
//
// A reducer's State starts as Start() and takes cells in ascending index order through Add().
// Seal() readies it for Merge(), which joins two states and gives the same bits whichever comes
// first. Finish() gives the result over `count` cells. Sums of floats are carried in double, so
// their error does not grow with the length.

#ifndef WEIR_BASE_REDUCERS_H_
#define WEIR_BASE_REDUCERS_H_

#include "base/cell_ops.h"

// X(name, whether it has a value for no cells)
#define WEIR_REDUCERS(X)  \
  X(Sum, true)            \
  X(Product, true)        \
  X(Mean, true)           \
  X(Variance, true)       \
  X(SampleVariance, true) \
  X(Min, false)           \
  X(Max, false)           \
  X(ArgMin, false)        \
  X(ArgMax, false)        \
  X(Dot, true)

namespace weir::reducer {

WEIR_INLINE double Infinity() {
#ifdef __CUDA_ARCH__
  return __longlong_as_double(0x7ff0000000000000);
#else
  return HUGE_VAL;
#endif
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

template <typename T>
struct Sum : Plain<Sum<T>, T, double> {
  static WEIR_INLINE double Start() { return 0; }
  static WEIR_INLINE double Merge(double a, double b) { return a + b; }
};

// The sum inside a matrix product, carried in T as BLAS carries it.
template <typename T>
struct Dot : Plain<Dot<T>, T, T> {
  static WEIR_INLINE T Start() { return 0; }
  static WEIR_INLINE T Merge(T a, T b) { return a + b; }
};

template <typename T>
struct Product : Plain<Product<T>, T, double> {
  static WEIR_INLINE double Start() { return 1; }
  static WEIR_INLINE double Merge(double a, double b) { return a * b; }
};

template <typename T>
struct Mean : Sum<T> {
  static WEIR_INLINE T Finish(double state, int64_t count) {
    return static_cast<T>(state / static_cast<double>(count));
  }
};

// Of 0.0 and -0.0, Min gives -0.0 and Max 0.0, so that the order of the cells never shows.
template <typename T>
struct Min : Plain<Min<T>, T, T> {
  static WEIR_INLINE T Start() { return static_cast<T>(Infinity()); }
  static WEIR_INLINE T Merge(T a, T b) {
    return a < b || scalar::IsNotANumber(a) || (a == b && signbit(a)) ? a : b;
  }
};

template <typename T>
struct Max : Plain<Max<T>, T, T> {
  static WEIR_INLINE T Start() { return static_cast<T>(-Infinity()); }
  static WEIR_INLINE T Merge(T a, T b) {
    return a > b || scalar::IsNotANumber(a) || (a == b && signbit(b)) ? a : b;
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
  static WEIR_INLINE State Start() {
    return {static_cast<T>(kLargest ? -Infinity() : Infinity()), 0x7fffffffffffffff};
  }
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

// Variance in one pass. Cells are summed as differences from an origin, the first of them, which
// keeps a large mean from cancelling and costs no division a cell. Once sealed, `sum` is the mean's
// distance from the origin and `squares` is about the mean.
template <typename T, int kLostDegrees>
struct Spread {
  struct State {
    double count, origin, sum, squares;
  };
  using Result = T;
  static WEIR_INLINE State Start() { return {0, 0, 0, 0}; }
  static WEIR_INLINE void Add(State& state, T cell, int64_t) {
    if (state.count == 0) state.origin = cell;
    const double difference = cell - state.origin;
    state.count += 1;
    state.sum += difference;
    state.squares += difference * difference;
  }
  static WEIR_INLINE State Seal(State state) {
    if (state.count == 0) return state;
    const double mean = state.sum / state.count;
    const double squares = state.squares - state.sum * mean;
    return {state.count, state.origin, mean, squares < 0 ? 0 : squares};
  }
  static WEIR_INLINE State Merge(State a, State b) {
    if (a.count == 0) return b;
    if (b.count == 0) return a;
    const bool ordered = a.origin < b.origin || (a.origin == b.origin && a.sum <= b.sum);
    const State low = ordered ? a : b;
    const State high = ordered ? b : a;
    const double count = low.count + high.count;
    const double gap = (high.origin - low.origin) + (high.sum - low.sum);
    const double share = high.count / count;
    return {count, low.origin, low.sum + gap * share,
            low.squares + high.squares + gap * gap * low.count * share};
  }
  static WEIR_INLINE T Finish(State state, int64_t count) {
    return static_cast<T>(state.squares /
                          static_cast<double>(count > kLostDegrees ? count - kLostDegrees : 0));
  }
};

template <typename T>
using Variance = Spread<T, 0>;
template <typename T>
using SampleVariance = Spread<T, 1>;

}  // namespace weir::reducer

#endif  // WEIR_BASE_REDUCERS_H_
