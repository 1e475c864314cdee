// Reducing a dense matrix along an axis.

#ifndef WEIR_OPS_REDUCTIONS_H_
#define WEIR_OPS_REDUCTIONS_H_

#include <cstdint>
#include "lineage/op_def.h"

namespace weir {

// Also of a kSparseReduce, whose axis is kEachRow.
struct ReduceAttrs {
  friend bool operator==(const ReduceAttrs&, const ReduceAttrs&) = default;

  Algebra algebra() const {
    if (gives_states || (reducer != Reducer::kSum && reducer != Reducer::kMean))
      return Algebra::kNone;
    return reducer == Reducer::kSum ? Algebra::kTotal : Algebra::kMean;
  }

  Reducer reducer;
  Axis axis;
  bool gives_states = false;  // Those of ops/states.h, in place of results.
};

extern const OpDef& kReduceOp;

// How many of the cells of `x` go into each result.
inline int64_t ReducedCount(const Shape& x, Axis axis) {
  return axis == Axis::kEachRow ? x.cols : axis == Axis::kEachCol ? x.rows : x.cells();
}

// The axis whose lines are the rows, or the columns.
inline Axis EachOf(Side side) { return side == Side::kRows ? Axis::kEachRow : Axis::kEachCol; }

// For an operator, such as a scan, that treats each line along `axis` by itself.
inline RowRule LineByLine(Axis axis, Side side) {
  return {.form = axis == EachOf(side) ? Form::kByRows : Form::kWhole};
}

}  // namespace weir

#endif  // WEIR_OPS_REDUCTIONS_H_
