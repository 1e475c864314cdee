// The arithmetic of LayerNorm and RmsNorm. Compiled for the CPU and, as text, by NVRTC.

#ifndef WEIR_KERNELS_NORMS_STANDARDIZER_H_
#define WEIR_KERNELS_NORMS_STANDARDIZER_H_

#include "base/reducers.h"

namespace weir {

template <typename Real>
struct SumPair {
  Real first, second;
};

// Takes a cell of one row to (x - mean) / sqrt(variance + epsilon). Without kCentres, the mean
// counts as 0.
template <typename Real, bool kCentres>
class Standardizer {
 public:
  // `sum(f)` must give the sums of the pairs f(x) over the row. If their squares leave the range of
  // Real, the row is measured again in other units.
  template <typename Sum>
  WEIR_INLINE Standardizer(Sum sum, int64_t cols, double epsilon) {
    constexpr bool kIsFloat = sizeof(Real) == 4;
    constexpr auto kLeastSafe = static_cast<Real>(kIsFloat ? 0x1p-100 : 0x1p-900);
    constexpr auto kUnit = static_cast<Real>(kIsFloat ? 0x1p90 : 0x1p600);
    Real square = Measure(sum, static_cast<Real>(cols)) + static_cast<Real>(epsilon);
    if (!(square >= kLeastSafe && square < static_cast<Real>(reducer::Infinity()))) {
      if (square < kLeastSafe) {
        growth_ = kUnit;
      } else {
        shrinkage_ = 1 / kUnit;
      }
      const double unit = growth_ * shrinkage_;
      square = Measure(sum, static_cast<Real>(cols)) + static_cast<Real>(epsilon * unit * unit);
      if (square == 0 && epsilon > 0) square = 1;  // All cells are equal.
    }
    factor_ = 1 / sqrt(square);
  }

  WEIR_INLINE Real operator()(Real x) const { return (Deviation(x) - rest_) * factor_; }

 private:
  WEIR_INLINE Real Deviation(Real x) const { return (x * shrinkage_ - mean_) * growth_; }

  // Returns the variance. The second pass also finds what rounding left of the mean.
  template <typename Sum>
  WEIR_INLINE Real Measure(Sum sum, Real cols) {
    if constexpr (kCentres)
      mean_ = sum([&](Real x) { return SumPair<Real>{x * shrinkage_, 0}; }).first / cols;
    const SumPair<Real> sums = sum([&](Real x) {
      const Real deviation = Deviation(x);
      return SumPair<Real>{deviation, deviation * deviation};
    });
    if constexpr (kCentres) rest_ = sums.first / cols;
    const Real variance = sums.second / cols - rest_ * rest_;
    return variance < 0 ? 0 : variance;
  }

  Real shrinkage_ = 1, mean_ = 0, growth_ = 1, rest_ = 0, factor_ = 0;
};

struct NormArguments {
  const void *x, *scale, *shift;
  void* result;
  int64_t rows, cols, stride;
  double epsilon;
};

}  // namespace weir

#endif  // WEIR_KERNELS_NORMS_STANDARDIZER_H_
