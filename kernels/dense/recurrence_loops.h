// The loop bodies of a linear recurrence. Each *stretch* of a line's steps is folded into one step.
// Those are a shorter recurrence, whose values the stretches then start from. So the order depends
// on a line's length alone.

#ifndef WEIR_KERNELS_DENSE_RECURRENCE_LOOPS_H_
#define WEIR_KERNELS_DENSE_RECURRENCE_LOOPS_H_

#include <cstdint>

#include "base/reducers.h"
#include "kernels/dense/lines.h"
#include "kernels/loop_body.h"

namespace weir {

// Takes y to factor y + term. A product of factors may be out of range where no y is.
struct AffineStep {
  using Product = reducer::Product<double>;

  WEIR_INLINE double Apply(double y) const {
    if (factor.factor == 0) return term;
    if (factor.exponent == 0) return fma(factor.factor, y, term);
    return Product::Finish(Product::Merge(factor, reducer::Scaled::Of(y)), 0) + term;
  }
  WEIR_INLINE AffineStep Then(const AffineStep& next) const {
    const bool forgets = factor.factor == 0 || next.factor.factor == 0;
    return {forgets ? reducer::Scaled{0, 0} : Product::Merge(factor, next.factor),
            next.Apply(term)};
  }

  reducer::Scaled factor;
  double term;
};

template <typename T>
struct GivenSteps {
  WEIR_INLINE AffineStep Get(int64_t i) const {
    return {reducer::Scaled::Of(factors[i]), terms[i]};
  }
  WEIR_INLINE void Put(int64_t i, double y) const { values[i] = static_cast<T>(y); }

  const T* factors;
  const T* terms;
  T* values;
};

// Each value takes the place of its term.
struct FoldedSteps {
  WEIR_INLINE AffineStep Get(int64_t i) const { return steps[i]; }
  WEIR_INLINE void Put(int64_t i, double y) const { steps[i].term = y; }

  AffineStep* steps;
};

// A thread takes a stretch by itself, so a short one keeps a warp's loads in few cache lines.
inline constexpr int64_t kStretchSteps = 16;

WEIR_INLINE Lines StretchesOf(const Lines& lines) {
  return {lines.count, (lines.length + kStretchSteps - 1) / kStretchSteps, lines.interleaved};
}

// Over 1 x the stretches. It writes `folded` or, once those have their values, the steps' values.
template <typename Steps>
struct TakeStretch {
  Steps steps;
  Lines lines;
  AffineStep* folded;
  bool folds;

  WEIR_INLINE void operator()(int64_t, int64_t i) const {
    const Lines stretches = StretchesOf(lines);
    const int64_t line = stretches.LineAt(i);
    const int64_t stretch = stretches.PositionAt(i);
    const int64_t begin = stretch * kStretchSteps;
    const int64_t end = scalar::Minimum(begin + kStretchSteps, lines.length);
    AffineStep step = steps.Get(lines.OffsetOf(line, begin));
    if (folds) {
      for (int64_t at = begin + 1; at < end; ++at)
        step = step.Then(steps.Get(lines.OffsetOf(line, at)));
      folded[i] = step;
      return;
    }
    double y =
        stretch == 0 ? step.term : step.Apply(folded[stretches.OffsetOf(line, stretch - 1)].term);
    steps.Put(lines.OffsetOf(line, begin), y);
    for (int64_t at = begin + 1; at < end; ++at) {
      y = steps.Get(lines.OffsetOf(line, at)).Apply(y);
      steps.Put(lines.OffsetOf(line, at), y);
    }
  }
};

}  // namespace weir

#endif  // WEIR_KERNELS_DENSE_RECURRENCE_LOOPS_H_
