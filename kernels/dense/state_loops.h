// The loop bodies that join partial results.

#ifndef WEIR_KERNELS_DENSE_STATE_LOOPS_H_
#define WEIR_KERNELS_DENSE_STATE_LOOPS_H_

#include <cstdint>
#include "base/reducers.h"
#include "kernels/loop_body.h"

namespace weir {

// Over 1 x cells.
template <typename T>
struct AddInto {
  T* total;
  const T* part;

  WEIR_INLINE void operator()(int64_t, int64_t i) const { total[i] += part[i]; }
};

// Over the results. Row i comes from `fold` rows of `states`, from i * fold on, and then from row i
// of `later`, if there is one, whose indices count from `offset`.
struct MergeStates {
  int reducer;                // Its position in the table.
  bool is_float, is_integer;  // If neither, doubles were reduced.
  const void* states;
  const void* later;
  void* results;
  int64_t rows, cols;  // Of `states`, counted in states.
  int64_t fold, offset, count;

  WEIR_INLINE void operator()(int64_t row, int64_t col) const {
    int position = 0;
#define WEIR_REDUCER_TURN(name, takes) \
  if (reducer == position++) MergeAs<reducer::name, scalar::Takes::takes>(row, col);
    WEIR_REDUCERS(WEIR_REDUCER_TURN)
#undef WEIR_REDUCER_TURN
  }

  template <template <typename> typename R, scalar::Takes kWhich>
  WEIR_INLINE void MergeAs(int64_t row, int64_t col) const {
    if constexpr (scalar::kTakes<kWhich, int64_t>) {
      if (is_integer) Merge<R<int64_t>>(row, col);
    }
    if constexpr (scalar::kTakes<kWhich, float>) {
      if (!is_integer) is_float ? Merge<R<float>>(row, col) : Merge<R<double>>(row, col);
    }
  }

  template <typename R>
  WEIR_INLINE void Merge(int64_t row, int64_t col) const {
    using State = typename R::State;
    State state = R::Start();
    const int64_t end = scalar::Minimum((row + 1) * fold, rows);
    for (int64_t i = row * fold; i < end + (later != nullptr ? 1 : 0); ++i) {
      State next = i < end ? static_cast<const State*>(states)[i * cols + col]
                           : static_cast<const State*>(later)[row * cols + col];
      if constexpr (requires { next.index; }) next.index += i < end ? 0 : offset;
      state = R::Merge(state, next);
    }
    reducer::Deliver<R>(results, row * cols + col, state, count);
  }
};

}  // namespace weir

#endif  // WEIR_KERNELS_DENSE_STATE_LOOPS_H_
