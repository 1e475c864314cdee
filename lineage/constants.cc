#include "lineage/constants.h"

#include <bit>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "lineage/build.h"

namespace weir {

std::optional<int64_t> ExactInt64(Number number) {
  if (number.whole().has_value()) return number.whole();
  const double real = number.real();
  if (!(real >= -0x1p63 && real < 0x1p63 && std::trunc(real) == real)) return std::nullopt;
  return static_cast<int64_t>(real);
}

Matrix Constant(std::string_view name, const Shape& shape, Number number) {
  if (shape.dtype != DType::kInt64) {
    // By way of a double, a large integer would be rounded twice.
    const bool narrows = shape.dtype == DType::kFloat && number.whole().has_value();
    const double real = narrows ? static_cast<float>(*number.whole()) : number.real();
    return Application(name).Build({Op::kFill, {std::bit_cast<int64_t>(real)}}, shape);
  }
  if (const std::optional<int64_t> whole = ExactInt64(number))
    return Application(name).Build({Op::kFill, {*whole}}, shape);
  return ErrorMatrix(absl::InvalidArgumentError(
      absl::StrCat(name, ": int64 cannot hold ", number.real(), "; use Cast")));
}

Matrix Indices(std::string_view name, int64_t rows, int64_t cols, int64_t first, int64_t step) {
  return Application(name).Build({Op::kIndex, {first, step}}, {rows, cols, DType::kInt64});
}

}  // namespace weir
