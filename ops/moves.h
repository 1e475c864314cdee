// Operators that move cells about.

#ifndef WEIR_OPS_MOVES_H_
#define WEIR_OPS_MOVES_H_

#include <string>
#include "kernels/dense/attrs.h"
#include "lineage/op_def.h"

namespace weir {

extern const OpDef& kTransposeOp;

// For Describe(). An Offset is the attribute of a kSlice.
std::string ToString(Offset offset);

// Some whole rows, or some whole columns.
Matrix SliceAlong(const Matrix& x, Side side, Range range);

// Transpose(x), which undoes one that x ends in.
Matrix TransposeOnce(const Matrix& x);

inline bool IsVector(const Shape& shape) { return shape.rows == 1 || shape.cols == 1; }

}  // namespace weir

#endif  // WEIR_OPS_MOVES_H_
