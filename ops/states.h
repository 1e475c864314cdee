// A reduction in pieces: its states before they are finished, as matrices.
//
// States have the shape of the results, with each cell widened to the words of a state. They are
// typed as floats, and are only ever copied, joined or finished.

#ifndef WEIR_OPS_STATES_H_
#define WEIR_OPS_STATES_H_

#include <cstdint>
#include "base/op.h"
#include "lineage/node.h"
#include "weir/matrix.h"

namespace weir {

class States {
 public:
  States(Reducer reducer, DType dtype) : reducer_(reducer), dtype_(dtype) {}

  // `x` is dense, or else the axis is kEachRow.
  Matrix Of(const Matrix& x, Axis axis, const Method& method = {}) const;
  // The cells of `later` come `offset` after the first of `earlier`'s.
  Matrix Join(const Matrix& earlier, const Matrix& later, int64_t offset) const;
  // The results, of `count` cells each. All rows go into one if `joins_rows`, which is not for
  // positions.
  Matrix Finish(Matrix states, int64_t count, bool joins_rows = false) const;

 private:
  int64_t Words() const;
  Matrix Fold(const Matrix& states, int64_t fold, int64_t count) const;

  const Reducer reducer_;
  const DType dtype_;
};

}  // namespace weir

#endif  // WEIR_OPS_STATES_H_
