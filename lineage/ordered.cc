// The operators for which the order of cells along an axis matters: scans and sorts.

#include <limits>

#include "absl/strings/str_cat.h"
#include "lineage/build.h"
#include "weir/scans.h"
#include "weir/sorting.h"

namespace weir {
namespace {

Matrix Scan(Op op, const Matrix& x, Axis axis) {
  return Application(Name(op), x)
      .RequireFloating()
      .Build({op, {0, static_cast<int64_t>(axis)}}, x.shape());
}

// A GPU's sort carries 32-bit positions.
Application Sorting(Op op, const Matrix& x) {
  Application application(Name(op), x);
  application.Require(x.shape().cells() <= std::numeric_limits<int32_t>::max(),
                      "this operator takes at most 2^31 - 1 cells");
  return application;
}

}  // namespace

Matrix CumSum(const Matrix& x, Axis axis) { return Scan(Op::kCumSum, x, axis); }
Matrix CumProduct(const Matrix& x, Axis axis) { return Scan(Op::kCumProduct, x, axis); }
Matrix CumMin(const Matrix& x, Axis axis) { return Scan(Op::kCumMin, x, axis); }
Matrix CumMax(const Matrix& x, Axis axis) { return Scan(Op::kCumMax, x, axis); }

Matrix Sort(const Matrix& x, Axis axis, SortOrder order) {
  return Sorting(Op::kSort, x)
      .Build({Op::kSort, {order == SortOrder::kDescending, static_cast<int64_t>(axis)}}, x.shape());
}

TopKResult TopK(const Matrix& x, int64_t k, Axis axis) {
  const int64_t length = axis == Axis::kEachRow   ? x.cols()
                         : axis == Axis::kEachCol ? x.rows()
                                                  : x.shape().cells();
  Application application = Sorting(Op::kTopK, x);
  if (k < 0 || k > length) {
    application.Require(false, absl::StrCat("k is ", k, ", and must be from 0 to ", length));
  }
  const int64_t rows = axis == Axis::kEachRow ? x.rows() : k;
  const int64_t cols = axis == Axis::kEachRow ? k : axis == Axis::kEachCol ? x.cols() : 1;
  const std::vector<Matrix> results =
      application.BuildMany({Op::kTopK, {k, static_cast<int64_t>(axis)}},
                            {{rows, cols, x.dtype()}, {rows, cols, DType::kInt64}});
  return {results[0], results[1]};
}

}  // namespace weir
