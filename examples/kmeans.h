// One step of Lloyd's method for k-means.

#ifndef WEIR_EXAMPLES_KMEANS_H_
#define WEIR_EXAMPLES_KMEANS_H_

#include "weir/weir.h"

namespace examples {

// For each row, the position of its nearest centre. Centre the data first: this expands the squared
// distance, which loses digits far from the origin.
inline weir::Matrix Nearest(const weir::Matrix& x, const weir::Matrix& centres) {
  const weir::Matrix sizes = Transpose(SumOfSquares(centres, weir::Axis::kEachRow));
  return ArgMin(sizes - 2 * MatMul(x, Transpose(centres)), weir::Axis::kEachRow);
}

// A centre that no row is nearest to stays where it is.
inline weir::Matrix MovedCentres(const weir::Matrix& x, const weir::Matrix& centres) {
  const weir::Matrix members = OneHot(Nearest(x, centres), centres.rows(), x.dtype());
  const weir::Matrix counts = Transpose(Sum(members, weir::Axis::kEachCol));
  return Where(counts > 0, MatMul(Transpose(members), x) / counts, centres);
}

}  // namespace examples

#endif  // WEIR_EXAMPLES_KMEANS_H_
