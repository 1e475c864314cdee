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
  using State = typename Reducer::State;
  static WEIR_INLINE State Start() { return Reducer::Start(); }
  static WEIR_INLINE State Merge(State a, State b) { return Reducer::Merge(a, b); }
  static WEIR_INLINE State Lift(State cell) { return cell; }
  template <typename Cell>
  static WEIR_INLINE Cell Lower(State state) {
    return static_cast<Cell>(state);
  }
};

struct Sum : Plain<reducer::Total<double>> {
  static WEIR_INLINE double Start() { return -0.0; }  // 0.0 would turn a leading -0.0 into 0.0.
};
struct Min : Plain<reducer::Min<double>> {};
struct Max : Plain<reducer::Max<double>> {};

struct IntegerSum : Plain<reducer::IntegerSum<int64_t>> {};
struct IntegerProduct : Plain<reducer::IntegerProduct<int64_t>> {};
struct IntegerMin : Plain<reducer::Min<int64_t>> {};
struct IntegerMax : Plain<reducer::Max<int64_t>> {};

// A stretch of a line may overflow where no prefix does, as some of a reduction's cells may.
struct Product : reducer::Product<double> {
  static WEIR_INLINE State Lift(double cell) { return State::Of(cell); }
  static WEIR_INLINE State Lift(State state) { return state; }
  template <typename Cell>
  static WEIR_INLINE Cell Lower(State state) {
    if constexpr (std::is_same_v<Cell, State>) {
      return state;
    } else {
      return static_cast<Cell>(Finish(state, 0));
    }
  }
};

}  // namespace weir::scanner

#endif  // WEIR_KERNELS_DENSE_SCANNERS_H_
