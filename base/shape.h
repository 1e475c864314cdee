// Checks and helpers for shapes and cell types.

#ifndef WEIR_BASE_SHAPE_H_
#define WEIR_BASE_SHAPE_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "weir/types.h"

namespace weir {

// No side and no cell count exceeds this, so sums of byte counts cannot overflow.
inline constexpr int64_t kMaxCells = int64_t{1} << 48;

// Refuses negative sides, and sides or cell counts past kMaxCells.
absl::Status CheckShape(const Shape& shape);

// For example "3x4 double".
std::string ToString(const Shape& shape);

// Narrows a size for a library that takes 32 bits. `what` names it in the error.
absl::StatusOr<int> ToInt(int64_t size, std::string_view what);

template <typename T>
constexpr T CeilDiv(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

template <typename T>
constexpr T RoundUp(T value, T multiple) {
  return CeilDiv(value, multiple) * multiple;
}

// Calls `body` with a zero of the C++ type that `dtype` stands for.
template <typename Body>
decltype(auto) WithFloatType(DType dtype, Body&& body) {
  if (dtype == DType::kFloat) return body(float{});
  return body(double{});
}

template <typename Body>
decltype(auto) WithCellType(DType dtype, Body&& body) {
  if (dtype == DType::kInt64) return body(int64_t{});
  return WithFloatType(dtype, body);
}

}  // namespace weir

#endif  // WEIR_BASE_SHAPE_H_
