// Ridge regression, written as the formula reads. Nothing is hoisted: Weir finds what is shared.

#ifndef WEIR_EXAMPLES_RIDGE_H_
#define WEIR_EXAMPLES_RIDGE_H_

#include <vector>

#include "weir/weir.h"

namespace examples {

// Trains on all folds but one, and gives the sum of the squared errors on that one.
inline weir::Matrix HeldOutError(const weir::Matrix& x, const weir::Matrix& y, int folds,
                                 int held_out, double lambda) {
  const auto rows_of = [&](int fold) {
    return weir::Range{fold * x.rows() / folds, (fold + 1) * x.rows() / folds};
  };
  std::vector<weir::Matrix> xs;
  std::vector<weir::Matrix> ys;
  for (int fold = 0; fold < folds; ++fold) {
    if (fold == held_out) continue;
    xs.push_back(Slice(x, rows_of(fold)));
    ys.push_back(Slice(y, rows_of(fold)));
  }
  const weir::Matrix train = weir::RBind(xs);
  const weir::Matrix gram = MatMul(Transpose(train), train);
  const weir::Matrix beta = Solve(gram + lambda * weir::Eye(x.cols(), x.dtype()),
                                  MatMul(Transpose(train), weir::RBind(ys)));
  const weir::Matrix error =
      MatMul(Slice(x, rows_of(held_out)), beta) - Slice(y, rows_of(held_out));
  return Sum(error * error);
}

}  // namespace examples

#endif  // WEIR_EXAMPLES_RIDGE_H_
