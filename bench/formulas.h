// The fused workloads, as a user writes them.

#ifndef WEIR_BENCH_FORMULAS_H_
#define WEIR_BENCH_FORMULAS_H_

#include "weir/weir.h"

namespace bench {

// x, y and z have one shape. w and labels have a cell for each row, and v one for each column.
struct Operands {
  weir::Matrix x, y, z, w, labels, v;
};

inline weir::Matrix CellMap(const Operands& in) { return Sigmoid(in.x * in.y + 0.5) * in.z; }
inline weir::Matrix CellSum(const Operands& in) { return Sum(in.x * in.y * in.z); }
inline weir::Matrix CellColSum(const Operands& in) {
  return Sum(Pow(in.x - in.y, 2), weir::Axis::kEachCol);
}
inline weir::Matrix RowSoftmax(const Operands& in) { return Softmax(2 * in.x); }
inline weir::Matrix RowChain(const Operands& in) {
  return MatMul(Transpose(in.x), in.w * MatMul(in.x, in.v));
}
inline weir::Matrix LogregGradient(const Operands& in) {
  return MatMul(Transpose(in.x), Sigmoid(MatMul(in.x, in.v)) - in.labels);
}

}  // namespace bench

#endif  // WEIR_BENCH_FORMULAS_H_
