#include "weir/reductions.h"

#include <limits>

#include "lineage/build.h"
#include "lineage/constants.h"
#include "lineage/sparse_ops.h"
#include "lineage/states.h"
#include "weir/cellwise.h"

namespace weir {
namespace {

Matrix Reduce(Reducer reducer, const Matrix& x, Axis axis) {
  const Shape shape = {axis == Axis::kEachRow ? x.rows() : 1, axis == Axis::kEachCol ? x.cols() : 1,
                       ResultType(reducer, x.dtype())};
  const int64_t length = ReducedCount(x.shape(), axis);
  Application application(Name(reducer), x);
  application.RequireFloating().Require(length > 0 || HasEmptyValue(reducer),
                                        "there are no cells to choose from");
  if (application.ok() && length == 0) {
    return Constant(Name(reducer), shape,
                    reducer == Reducer::kSum || reducer == Reducer::kSumOfSquares ? 0.0
                    : reducer == Reducer::kProduct ? 1.0
                                                   : std::numeric_limits<double>::quiet_NaN());
  }
  if (application.ok() && x.is_sparse()) return SparseReduce(reducer, x, axis);
  return application.Build(
      {Op::kReduce, {static_cast<int64_t>(reducer), static_cast<int64_t>(axis)}}, shape);
}

}  // namespace

Matrix Sum(const Matrix& x, Axis axis) { return Reduce(Reducer::kSum, x, axis); }
Matrix Product(const Matrix& x, Axis axis) { return Reduce(Reducer::kProduct, x, axis); }
Matrix Mean(const Matrix& x, Axis axis) { return Reduce(Reducer::kMean, x, axis); }
Matrix Min(const Matrix& x, Axis axis) { return Reduce(Reducer::kMin, x, axis); }
Matrix Max(const Matrix& x, Axis axis) { return Reduce(Reducer::kMax, x, axis); }
Matrix ArgMin(const Matrix& x, Axis axis) { return Reduce(Reducer::kArgMin, x, axis); }
Matrix ArgMax(const Matrix& x, Axis axis) { return Reduce(Reducer::kArgMax, x, axis); }

Matrix SumOfSquares(const Matrix& x, Axis axis) { return Reduce(Reducer::kSumOfSquares, x, axis); }

Matrix Variance(const Matrix& x, Axis axis, Estimator estimator) {
  return Reduce(estimator == Estimator::kSample ? Reducer::kSampleVariance : Reducer::kVariance, x,
                axis);
}

Matrix StandardDeviation(const Matrix& x, Axis axis, Estimator estimator) {
  return Reduce(estimator == Estimator::kSample ? Reducer::kSampleStandardDeviation
                                                : Reducer::kStandardDeviation,
                x, axis);
}

Matrix Softmax(const Matrix& x, Axis axis) {
  if (absl::Status bad = Application("Softmax", x).RequireFloating().status(); !bad.ok())
    return ErrorMatrix(bad);
  if (x.shape().cells() == 0) return x;
  const Matrix weights = Exp(x - Max(x, axis));
  return weights * (1 / Sum(weights, axis));
}

}  // namespace weir
