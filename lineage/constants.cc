#include "lineage/constants.h"

#include <bit>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "lineage/build.h"

namespace weir {

bool IsInt64(double number) {
  return number >= -0x1p63 && number < 0x1p63 && std::trunc(number) == number;
}

Matrix Constant(std::string_view name, const Shape& shape, double number) {
  if (shape.dtype != DType::kInt64) {
    return Application(name).Build({Op::kFill, {std::bit_cast<int64_t>(number)}}, shape);
  }
  if (IsInt64(number)) return Constant(name, shape, static_cast<int64_t>(number));
  return ErrorMatrix(
      absl::InvalidArgumentError(absl::StrCat(name, ": int64 cannot hold ", number, "; use Cast")));
}

Matrix Constant(std::string_view name, const Shape& shape, int64_t number) {
  if (shape.dtype != DType::kInt64) return Constant(name, shape, static_cast<double>(number));
  return Application(name).Build({Op::kFill, {number}}, shape);
}

Matrix Indices(std::string_view name, int64_t rows, int64_t cols, int64_t first, int64_t step) {
  return Application(name).Build({Op::kIndex, {first, step}}, {rows, cols, DType::kInt64});
}

}  // namespace weir
