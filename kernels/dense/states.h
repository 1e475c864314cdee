// Joining partial results, on either device.

#ifndef WEIR_KERNELS_DENSE_STATES_H_
#define WEIR_KERNELS_DENSE_STATES_H_

#include "base/shape.h"
#include "kernels/dense/state_loops.h"
#include "kernels/for_each.h"
#include "kernels/kernel.h"

namespace weir {

struct [[gnu::packed]] MergeAttrs {
  Reducer reducer;
  DType dtype;         // That was reduced.
  int64_t fold = 1;    // The rows of one input that become one.
  int64_t offset = 0;  // Of a second input's cells, after the first's.
  int64_t count = 0;   // The cells in each state, if it gives results in place of states.
};

inline absl::Status RunStates(MergeAttrs attrs, const StreamContext& context,
                              const KernelArgs& args) {
  const View& states = args.inputs[0];
  const bool joins = args.inputs.size() > 1;
  const auto cols = static_cast<int64_t>(states.cols * SizeOf(states.dtype) /
                                         StateBytes(attrs.reducer, attrs.dtype));
  const MergeStates merge = {.reducer = static_cast<int>(attrs.reducer),
                             .is_float = attrs.dtype == DType::kFloat,
                             .is_integer = attrs.dtype == DType::kInt64,
                             .states = states.data,
                             .later = joins ? args.inputs[1].data : nullptr,
                             .results = args.outputs[0].data,
                             .rows = states.rows,
                             .cols = cols,
                             .fold = attrs.fold,
                             .offset = attrs.offset,
                             .count = attrs.count};
  return ForEach(context, args.outputs[0].rows, cols, merge, 8 * merge.fold);
}

inline absl::Status AddCells(const StreamContext& context, const View& total, const View& part) {
  return WithFloatType(total.dtype, [&]<typename T>(T) {
    return ForEach(context, 1, total.cells(), AddInto<T>{total.as<T>(), part.as<T>()});
  });
}

}  // namespace weir

#endif  // WEIR_KERNELS_DENSE_STATES_H_
