#include "weir/host_matrix.h"

#include <algorithm>
#include <ostream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/shape.h"
#include "base/status.h"

namespace weir {
namespace {

constexpr int64_t kGap = -1;

// The positions to print along one side, with kGap where some are left out.
std::vector<int64_t> Shown(int64_t size) {
  constexpr int64_t kEdge = 4;
  std::vector<int64_t> shown;
  for (int64_t i = 0; i < size; ++i) {
    if (i == kEdge && size > 2 * kEdge + 1) {
      shown.push_back(kGap);
      i = size - kEdge;
    }
    shown.push_back(i);
  }
  return shown;
}

std::string CellText(const HostMatrix& matrix, int64_t row, int64_t col) {
  if (row == kGap || col == kGap) return "...";
  if (IsFloating(matrix.dtype())) return absl::StrFormat("%.6g", matrix.at(row, col));
  return WithCellType(matrix.dtype(), [&]<typename T>(T) {
    return absl::StrCat(matrix.values<T>()[row * matrix.cols() + col]);
  });
}

}  // namespace

HostMatrix::HostMatrix(const Shape& shape, std::shared_ptr<const void> cells, size_t count)
    : status_(Annotate(CheckShape(shape), "HostMatrix")) {
  if (!status_.ok()) return;
  if (std::cmp_not_equal(count, shape.cells())) {
    status_ = absl::InvalidArgumentError(absl::StrCat(
        "HostMatrix: ", weir::ToString(shape), " needs ", shape.cells(), " values, got ", count));
    return;
  }
  shape_ = shape;
  cells_ = std::move(cells);
}

HostMatrix HostMatrix::Shared(const Shape& shape, std::shared_ptr<const void> cells) {
  if (shape.is_sparse())
    return HostMatrix(absl::InvalidArgumentError("HostMatrix: Shared takes dense cells; use Csr"));
  const size_t count = cells != nullptr && CheckShape(shape).ok() ? shape.cells() : 0;
  return {shape, std::move(cells), count};
}

HostMatrix HostMatrixOver(const Shape& shape, std::shared_ptr<const void> block) {
  return {shape, std::move(block), static_cast<size_t>(shape.cells())};
}

int64_t HostMatrix::offset(int64_t row) const { return CsrOf(*this).Offset(row); }
int64_t HostMatrix::column(int64_t entry) const { return CsrOf(*this).Column(entry); }

double HostMatrix::at(int64_t row, int64_t col) const {
  if (is_sparse())
    return WithFloatType(dtype(),
                         [&]<typename T>(T) -> double { return CsrOf(*this).At<T>(row, col); });
  return WithCellType(
      dtype(), [&]<typename T>(T) { return static_cast<double>(values<T>()[row * cols() + col]); });
}

std::string HostMatrix::ToString() const {
  if (!status_.ok()) return status_.ToString();
  std::string text = weir::ToString(shape_);
  if (shape_.cells() == 0) return text;
  const std::vector<int64_t> shown_rows = Shown(rows());
  const std::vector<int64_t> shown_cols = Shown(cols());
  size_t width = 0;
  for (int64_t row : shown_rows) {
    for (int64_t col : shown_cols) width = std::max(width, CellText(*this, row, col).size());
  }
  for (int64_t row : shown_rows) {
    text += '\n';
    for (int64_t col : shown_cols) {
      absl::StrAppendFormat(&text, "%*s", width + 2, CellText(*this, row, col));
    }
  }
  return text;
}

std::ostream& operator<<(std::ostream& out, const HostMatrix& matrix) {
  return out << matrix.ToString();
}

}  // namespace weir
