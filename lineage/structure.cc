#include "weir/structure.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "base/shape.h"
#include "lineage/build.h"
#include "lineage/constants.h"
#include "lineage/sparse_ops.h"
#include "weir/cellwise.h"
#include "weir/reductions.h"

namespace weir {
namespace {

bool Inside(Range range, int64_t size) {
  return 0 <= range.begin && range.begin <= range.end && range.end <= size;
}

bool IsVector(const Matrix& x) { return x.rows() == 1 || x.cols() == 1; }

Application& RequireIndices(Application& application, const Matrix& indices) {
  return application
      .Require(indices.dtype() == DType::kInt64, "the indices must be int64; use Cast")
      .Require(IsVector(indices) || indices.shape().cells() == 0,
               "the indices must be one row or one column");
}

}  // namespace

Matrix Fill(int64_t rows, int64_t cols, Number value, DType dtype) {
  return Constant("Fill", {rows, cols, dtype}, value);
}

Matrix Eye(int64_t size, DType dtype) {
  if (const Matrix bad = Constant("Eye", {size, size, dtype}, 0.0); !bad.status().ok()) return bad;
  return Cast(Equal(Indices("Eye", size, 1), Indices("Eye", 1, size)), dtype);
}

Matrix Sequence(int64_t count, Number first, Number step, DType dtype) {
  if (dtype != DType::kInt64) {
    const Matrix steps = Cast(Indices("Sequence", count, 1), DType::kDouble);
    // From far below 0, the way to a cell may be longer than the largest double.
    const bool is_long = std::isinf(step.real() * static_cast<double>(count));
    return Cast(is_long ? 2 * (first.real() / 2 + step.real() / 2 * steps)
                        : first.real() + step.real() * steps,
                dtype);
  }
  const std::optional<int64_t> from = ExactInt64(first);
  const std::optional<int64_t> by = ExactInt64(step);
  if (int64_t last = 0; from.has_value() && by.has_value() &&
                        !__builtin_mul_overflow(*by, std::max<int64_t>(count, 1) - 1, &last) &&
                        !__builtin_add_overflow(*from, last, &last)) {
    return Indices("Sequence", count, 1, *from, *by);
  }
  return ErrorMatrix(absl::InvalidArgumentError(absl::StrCat(
      "Sequence: int64 cannot hold ", count, " steps of ", step.real(), " from ", first.real())));
}

Matrix Transpose(const Matrix& x) {
  if (x.is_sparse()) return SparseTranspose(x);
  return Application("Transpose", x).Build({Op::kTranspose}, {x.cols(), x.rows(), x.dtype()});
}

Matrix Reshape(const Matrix& x, int64_t rows, int64_t cols) {
  const Shape shape = {rows, cols, x.dtype()};
  if (shape == AsDense(x.shape())) return x;
  Application application("Reshape", x);
  if (CheckShape(shape).ok() && shape.cells() != x.shape().cells()) {
    application.Require(false, absl::StrCat(rows, "x", cols, " has another number of cells"));
  }
  return application.Build({Op::kReshape}, shape);
}

Matrix Slice(const Matrix& x, Range rows) { return Slice(x, rows, {0, x.cols()}); }

Matrix Slice(const Matrix& x, Range rows, Range cols) {
  Application application("Slice", x);
  if (!Inside(rows, x.rows()) || !Inside(cols, x.cols())) {
    const std::string problem =
        absl::StrCat("rows [", rows.begin, ", ", rows.end, ") and columns [", cols.begin, ", ",
                     cols.end, ") are not inside the matrix");
    return ErrorMatrix(application.Require(false, problem).status());
  }
  const Shape shape = {rows.end - rows.begin, cols.end - cols.begin, x.dtype()};
  if (shape == AsDense(x.shape())) return x;
  if (x.is_sparse()) return SparseSlice(x, rows, cols);
  return application.Build({Op::kSlice, {rows.begin, cols.begin}}, shape);
}

Matrix ReplaceSlice(const Matrix& x, const Matrix& patch, int64_t top, int64_t left) {
  Application application("ReplaceSlice", x, patch);
  if (top < 0 || left < 0 || top > x.rows() - patch.rows() || left > x.cols() - patch.cols()) {
    application.Require(false,
                        absl::StrCat("the patch does not fit at row ", top, ", column ", left));
  }
  return application.RequireOneType().Build({Op::kReplaceSlice, {top, left}}, x.shape());
}

Matrix Diag(const Matrix& x) {
  const int64_t cells = x.shape().cells();
  const Shape shape = IsVector(x) ? Shape{cells, cells, x.dtype()}
                                  : Shape{std::min(x.rows(), x.cols()), 1, x.dtype()};
  if (x.is_sparse() && !IsVector(x)) {
    const Matrix square = Slice(x, {0, shape.rows}, {0, shape.rows});
    const Matrix eye = Eye(shape.rows, x.dtype());
    if (eye.status().ok()) return Sum(Where(eye, square, 0), Axis::kEachRow);
  }
  return Application("Diag", x).Build({Op::kDiag}, shape);
}

Matrix GatherRows(const Matrix& x, const Matrix& indices) {
  Application application("GatherRows", x, indices);
  if (RequireIndices(application, indices).ok() && x.is_sparse()) return SparseGather(x, indices);
  return application.Build({Op::kGatherRows}, {indices.shape().cells(), x.cols(), x.dtype()});
}

Matrix OneHot(const Matrix& indices, int64_t classes, DType dtype) {
  Application application("OneHot", indices);
  return RequireIndices(application, indices)
      .Build({Op::kOneHot}, {indices.shape().cells(), classes, dtype});
}

}  // namespace weir
