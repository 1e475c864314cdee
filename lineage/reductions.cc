#include "weir/reductions.h"

#include <limits>

#include "lineage/build.h"
#include "lineage/constants.h"
#include "lineage/sparse_ops.h"
#include "weir/cellwise.h"

namespace weir {
namespace {

Matrix Reduce(Reducer reducer, const Matrix& x, Axis axis) {
  const bool is_position = reducer == Reducer::kArgMin || reducer == Reducer::kArgMax;
  const Shape shape = {axis == Axis::kEachRow ? x.rows() : 1, axis == Axis::kEachCol ? x.cols() : 1,
                       is_position ? DType::kInt64 : x.dtype()};
  const int64_t length = axis == Axis::kEachRow   ? x.cols()
                         : axis == Axis::kEachCol ? x.rows()
                                                  : x.shape().cells();
  Application application(Name(reducer), x);
  application.RequireFloating().Require(length > 0 || HasEmptyValue(reducer),
                                        "there are no cells to choose from");
  if (application.ok() && length == 0) {
    return Constant(Name(reducer), shape,
                    reducer == Reducer::kSum       ? 0.0
                    : reducer == Reducer::kProduct ? 1.0
                                                   : std::numeric_limits<double>::quiet_NaN());
  }
  if (application.ok() && x.is_sparse()) return SparseReduce(reducer, x, axis);
  return application.Build(
      {Op::kReduce, {static_cast<int64_t>(reducer), static_cast<int64_t>(axis)}}, shape);
}

// The error for `name`, which is built from other operators, if it cannot take x.
absl::Status CheckFloating(std::string_view name, const Matrix& x) {
  return Application(name, x).RequireFloating().status();
}

}  // namespace

Matrix Sum(const Matrix& x, Axis axis) { return Reduce(Reducer::kSum, x, axis); }
Matrix Product(const Matrix& x, Axis axis) { return Reduce(Reducer::kProduct, x, axis); }
Matrix Mean(const Matrix& x, Axis axis) { return Reduce(Reducer::kMean, x, axis); }
Matrix Min(const Matrix& x, Axis axis) { return Reduce(Reducer::kMin, x, axis); }
Matrix Max(const Matrix& x, Axis axis) { return Reduce(Reducer::kMax, x, axis); }
Matrix ArgMin(const Matrix& x, Axis axis) { return Reduce(Reducer::kArgMin, x, axis); }
Matrix ArgMax(const Matrix& x, Axis axis) { return Reduce(Reducer::kArgMax, x, axis); }

Matrix SumOfSquares(const Matrix& x, Axis axis) {
  if (absl::Status bad = CheckFloating("SumOfSquares", x); !bad.ok()) return ErrorMatrix(bad);
  return Sum(x * x, axis);
}

Matrix Variance(const Matrix& x, Axis axis, Estimator estimator) {
  return Reduce(estimator == Estimator::kSample ? Reducer::kSampleVariance : Reducer::kVariance, x,
                axis);
}

Matrix StandardDeviation(const Matrix& x, Axis axis, Estimator estimator) {
  return Sqrt(Variance(x, axis, estimator));
}

Matrix Softmax(const Matrix& x, Axis axis) {
  if (absl::Status bad = CheckFloating("Softmax", x); !bad.ok()) return ErrorMatrix(bad);
  if (x.shape().cells() == 0) return x;
  const Matrix weights = Exp(x - Max(x, axis));
  return weights * (1 / Sum(weights, axis));
}

}  // namespace weir
