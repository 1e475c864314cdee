#include "base/shape.h"

#include <algorithm>
#include <limits>

#include "absl/strings/str_cat.h"

namespace weir {

// A task may hand the arrays to cuSPARSE, whose own sums overflow just short of 2^31.
size_t Shape::index_bytes() const {
  return std::max({rows, cols, entries}) <= std::numeric_limits<int32_t>::max() - (1 << 20) ? 4 : 8;
}

size_t Shape::SparseBytes() const {
  const bool is_wide = index_bytes() == 8;
  return Csr::IndexBytes(rows + 1, is_wide) + Csr::IndexBytes(entries, is_wide) +
         entries * SizeOf(dtype);
}

CsrArrays View::csr() const {
  const Csr arrays = CsrOf(*this);
  return {arrays.offsets, arrays.columns, arrays.values};
}

absl::Status CheckShape(const Shape& shape) {
  if (shape.rows < 0 || shape.cols < 0 || shape.entries < Shape::kDense) {
    return absl::InvalidArgumentError(absl::StrCat("shape ", ToString(shape), " is negative"));
  }
  const int64_t most_cells = shape.is_sparse() ? int64_t{1} << 62 : kMaxCells;
  if (std::max({shape.rows, shape.cols, shape.entries}) > kMaxCells ||
      (shape.cols > 0 && shape.rows > most_cells / shape.cols)) {
    return absl::InvalidArgumentError(
        absl::StrCat("shape ", ToString(shape), " is past the limit of 2^48 ",
                     shape.is_sparse() ? "rows, columns or entries, or 2^62 cells" : "cells"));
  }
  if (!kAllTypes.Has(shape.dtype)) return absl::InvalidArgumentError("the cell type is unknown");
  if (shape.is_sparse() && !kFloatTypes.Has(shape.dtype))
    return absl::InvalidArgumentError("a sparse matrix holds float or double");
  return absl::OkStatus();
}

std::string ToString(const Shape& shape) {
  return absl::StrCat(shape.rows, "x", shape.cols, shape.is_sparse() ? " sparse " : " ",
                      Name(shape.dtype));
}

absl::StatusOr<int> ToInt(int64_t size, std::string_view what) {
  if (size > std::numeric_limits<int>::max()) {
    return absl::OutOfRangeError(
        absl::StrCat(what, " is ", size, ", and this operator takes at most 2^31 - 1"));
  }
  return static_cast<int>(size);
}

}  // namespace weir
