// Joining partial results, on either device.

#ifndef WEIR_KERNELS_DENSE_STATES_H_
#define WEIR_KERNELS_DENSE_STATES_H_

#include "base/shape.h"
#include "kernels/dense/state_loops.h"
#include "kernels/for_each.h"
#include "kernels/kernel.h"

namespace weir {

// A kJoinStates or a kFoldStates.
inline absl::Status RunStates(const Operator& op, const StreamContext& context,
                              const KernelArgs& args) {
  const View& states = args.inputs[0];
  const bool joins = op.op == Op::kJoinStates;
  const auto cols = static_cast<int64_t>(states.cols * SizeOf(states.dtype) /
                                         StateBytes(op.reducer(), op.reduced_type()));
  const MergeStates merge = {.reducer = static_cast<int>(op.reducer()),
                             .is_float = ByFloatType(op.reduced_type(), true, false),
                             .states = states.data,
                             .later = joins ? args.inputs[1].data : nullptr,
                             .results = args.outputs[0].data,
                             .rows = states.rows,
                             .cols = cols,
                             .fold = joins ? 1 : op.ints[1],
                             .offset = joins ? op.ints[1] : 0,
                             .count = op.ints[2]};
  return ForEach(context, args.outputs[0].rows, cols, merge, 8 * merge.fold);
}

inline absl::Status AddCells(const StreamContext& context, const View& total, const View& part) {
  return WithFloatType(total.dtype, [&]<typename T>(T) {
    return ForEach(context, 1, total.cells(), AddInto<T>{total.as<T>(), part.as<T>()});
  });
}

}  // namespace weir

#endif  // WEIR_KERNELS_DENSE_STATES_H_
