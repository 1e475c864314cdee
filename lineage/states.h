// A reduction in pieces: its states before they are finished, as matrices.
//
// States have the shape of the results, with each cell widened to the words of a state. They are
// typed as floats, and are only ever copied, joined or finished.

#ifndef WEIR_LINEAGE_STATES_H_
#define WEIR_LINEAGE_STATES_H_

#include <cstdint>
#include "base/op.h"
#include "lineage/node.h"
#include "weir/matrix.h"

namespace weir {

// How many of the cells of `x` go into each result.
int64_t ReducedCount(const Shape& x, Axis axis);

class States {
 public:
  States(Reducer reducer, DType dtype) : reducer_(reducer), dtype_(dtype) {}

  // `x` is dense, or else the axis is kEachRow.
  Matrix Of(const Matrix& x, Axis axis, const Method& method = {}) const;
  // The cells of `later` come `offset` after the first of `earlier`'s. With a `count`, of the cells
  // in each, these two give results in place of states.
  Matrix Join(const Matrix& earlier, const Matrix& later, int64_t offset, int64_t count = 0) const;
  // All rows into one if `joins_rows`, which is not for positions.
  Matrix Finish(Matrix states, int64_t count, bool joins_rows = false) const;

 private:
  int64_t Words() const;
  Matrix Build(Op op, Nodes inputs, int64_t rows, int64_t attribute, int64_t count) const;

  const Reducer reducer_;
  const DType dtype_;
};

}  // namespace weir

#endif  // WEIR_LINEAGE_STATES_H_
