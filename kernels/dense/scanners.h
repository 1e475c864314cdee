// What each scan carries along a line. Compiled for both devices.
//
// Lift() makes a State of a cell, Merge() joins an earlier State to a later one, and Lower() gives
// the cell back. Merging with Start() changes no bit.

#ifndef WEIR_KERNELS_DENSE_SCANNERS_H_
#define WEIR_KERNELS_DENSE_SCANNERS_H_

#include <cstdint>
#include <type_traits>

#include "base/reducers.h"

namespace weir::scanner {

template <typename Reducer>
struct Plain {
  using State = double;
  static WEIR_INLINE double Start() { return Reducer::Start(); }
  static WEIR_INLINE double Merge(double a, double b) { return Reducer::Merge(a, b); }
  static WEIR_INLINE double Lift(double cell) { return cell; }
  template <typename Cell>
  static WEIR_INLINE Cell Lower(double state) {
    return static_cast<Cell>(state);
  }
};

struct Sum : Plain<reducer::Sum<double>> {
  static WEIR_INLINE double Start() { return -0.0; }  // 0.0 would turn a leading -0.0 into 0.0.
};
struct Min : Plain<reducer::Min<double>> {};
struct Max : Plain<reducer::Max<double>> {};

// A stretch of a line may overflow where no prefix does: cut into stretches, 0, 1, 2... would give
// 0 times infinity. So the exponent is carried apart.
struct Product {
  struct State {
    double factor;  // 0, not finite, or within 2^500 of 1 either way.
    int64_t exponent;
  };

  static WEIR_INLINE State Start() { return {1, 0}; }
  static WEIR_INLINE State Merge(State a, State b) {
    return Balanced(a.factor * b.factor, a.exponent + b.exponent);
  }
  static WEIR_INLINE State Lift(double cell) { return Balanced(cell, 0); }
  static WEIR_INLINE State Lift(State state) { return state; }

  template <typename Cell>
  static WEIR_INLINE Cell Lower(State state) {
    if constexpr (std::is_same_v<Cell, State>) {
      return state;
    } else {
      if (state.exponent == 0) return static_cast<Cell>(state.factor);
      constexpr int64_t kPastRange = 2000;
      const int64_t exponent =
          scalar::Maximum(scalar::Minimum(state.exponent, kPastRange), -kPastRange);
      return static_cast<Cell>(ldexp(state.factor, static_cast<int>(exponent)));
    }
  }

 private:
  static WEIR_INLINE State Balanced(double factor, int64_t exponent) {
    const double size = fabs(factor);
    if ((size > 0x1p500 && size < reducer::Infinity()) || (size < 0x1p-500 && size > 0)) {
      int shift = 0;
      const double fraction = frexp(factor, &shift);
      return {fraction, exponent + shift};
    }
    return {factor, exponent};
  }
};

}  // namespace weir::scanner

#endif  // WEIR_KERNELS_DENSE_SCANNERS_H_
