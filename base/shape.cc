#include "base/shape.h"

#include <limits>

#include "absl/strings/str_cat.h"

namespace weir {

std::string_view Name(DType dtype) {
  switch (dtype) {
    case DType::kFloat:
      return "float";
    case DType::kDouble:
      return "double";
    case DType::kInt64:
      return "int64";
  }
  return "unknown";
}

absl::Status CheckShape(const Shape& shape) {
  if (shape.rows < 0 || shape.cols < 0) {
    return absl::InvalidArgumentError(absl::StrCat("shape ", ToString(shape), " is negative"));
  }
  if (shape.rows > kMaxCells || shape.cols > kMaxCells ||
      (shape.cols > 0 && shape.rows > kMaxCells / shape.cols)) {
    return absl::InvalidArgumentError(
        absl::StrCat("shape ", ToString(shape), " is past the limit of 2^48 cells"));
  }
  return absl::OkStatus();
}

std::string ToString(const Shape& shape) {
  return absl::StrCat(shape.rows, "x", shape.cols, " ", Name(shape.dtype));
}

absl::StatusOr<int> ToInt(int64_t size, std::string_view what) {
  if (size > std::numeric_limits<int>::max()) {
    return absl::OutOfRangeError(
        absl::StrCat(what, " is ", size, ", and this operator takes at most 2^31 - 1"));
  }
  return static_cast<int>(size);
}

}  // namespace weir
