// Making requests wait together, and finding what each would get alone.

#ifndef WEIR_TESTS_BATCHING_COMPANY_H_
#define WEIR_TESTS_BATCHING_COMPANY_H_

#include <vector>

#include "async/parallel.h"
#include "runtime/tuning.h"
#include "tests/serving/holdups.h"
#include "tests/support/runtime_test.h"

namespace weir {

// A small formula has a turn for each lane. The first requests take those, and the rest wait.
inline const int kTurns = NormalLanes(CoreCount());

inline Matrix Computed(Runtime& runtime, const Matrix& matrix) {
  Matrix held = runtime.Materialize(matrix);
  EXPECT_OK(runtime.Ready(held).Get(kPatience));
  return held;
}

// What is materialised is never batched.
inline absl::StatusOr<HostMatrix> Alone(Runtime& runtime, const Matrix& matrix) {
  return runtime.Submit(runtime.Materialize(matrix)).Get(kPatience);
}

// Weights that are not computed until Open(), so that the requests which read them pile up.
class LateWeights {
 public:
  LateWeights(Runtime& runtime, const Matrix& weights)
      : weights_(runtime.Materialize(weights + Cast(barrier_.zero(), weights.dtype()))) {}

  const Matrix& get() const { return weights_; }
  void Open() const { barrier_.Open(); }

 private:
  Barrier barrier_;
  const Matrix weights_;
};

// The bucket of the largest batch so far, by its upper bound.
inline double LargestBatch(const Runtime& runtime) {
  const BatchHistogram sizes = runtime.stats().batch_sizes;
  double largest = 0;
  for (size_t i = 0; i < BatchHistogram::kBuckets; ++i) {
    if (sizes.buckets[i] > 0) largest = BatchHistogram::UpperBound(i);
  }
  return largest;
}

// NaNs match whatever their bits, and errors by their code and message.
inline testing::AssertionResult Same(const absl::StatusOr<HostMatrix>& actual,
                                     const absl::StatusOr<HostMatrix>& expected) {
  if (actual.status() != expected.status())
    return testing::AssertionFailure() << actual.status() << " is not " << expected.status();
  if (!actual.ok() || BitEqual(*actual, *expected)) return testing::AssertionSuccess();
  if (actual->shape() != expected->shape())
    return testing::AssertionFailure() << *actual << " is not " << *expected;
  return Near(CellsOf(*actual), CellsOf(*expected));
}

}  // namespace weir

#endif  // WEIR_TESTS_BATCHING_COMPANY_H_
