// What an Axis means for a kernel.

#ifndef WEIR_KERNELS_DENSE_AXIS_H_
#define WEIR_KERNELS_DENSE_AXIS_H_

#include "kernels/dense/lines.h"
#include "weir/types.h"

namespace weir {

inline Lines LinesAlong(Axis axis, const Shape& shape) {
  if (axis == Axis::kAll) return {1, shape.cells()};
  if (axis == Axis::kEachRow) return {shape.rows, shape.cols};
  return {shape.cols, shape.rows, shape.cols > 1};
}

}  // namespace weir

#endif  // WEIR_KERNELS_DENSE_AXIS_H_
