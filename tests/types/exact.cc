#include "tests/types/exact.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <memory>

namespace weir::exact {
namespace {

// Calls `body` with a zero of the compiler's type for `dtype`, its digits and its least exponent.
template <typename Body>
auto WithBuiltIn(DType dtype, Body body) {
  switch (dtype) {
    case DType::kHalf:
      return body(_Float16{}, 11, -13);
    case DType::kBFloat16:
      return body(__bf16{}, 8, -125);
    case DType::kFloat:
      return body(float{}, 24, -125);
    case DType::kInt64:
      return body(int64_t{}, 0, 0);
    case DType::kInt32:
      return body(int32_t{}, 0, 0);
    case DType::kUint8:
      return body(uint8_t{}, 0, 0);
    case DType::kDouble:
      break;
  }
  return body(double{}, 53, -1021);
}

std::vector<Real> Decoded(const void* cells, const Shape& shape) {
  return WithBuiltIn(shape.dtype, [&]<typename T>(T, int, int) {
    std::vector<Real> values(shape.cells());
    for (size_t i = 0; i < values.size(); ++i) {
      T cell;
      std::memcpy(&cell, static_cast<const char*>(cells) + i * sizeof cell, sizeof cell);
      values[i] = static_cast<Real>(cell);
    }
    return values;
  });
}

}  // namespace

Table Generate(const Shape& shape, const std::function<Real(int64_t, int64_t)>& cell) {
  Table table = {shape, std::vector<Real>(shape.cells())};
  for (int64_t i = 0; i < shape.cells(); ++i) table.data[i] = cell(i / shape.cols, i % shape.cols);
  return table;
}

Table EveryValue(DType dtype) {
  std::vector<uint16_t> bits(1 << 16);
  for (size_t i = 0; i < bits.size(); ++i) bits[i] = i;
  const Shape shape = {1, std::ssize(bits), dtype};
  return {shape, Decoded(bits.data(), shape)};
}

Real Converted(Real number, DType dtype) {
  return WithBuiltIn(dtype, [&]<typename T>(T, int, int) -> Real {
    if constexpr (std::integral<T>) {
      using Limits = std::numeric_limits<T>;
      return std::isnan(number)
                 ? 0
                 : std::clamp<Real>(std::trunc(number), Limits::min(), Limits::max());
    } else {
      return static_cast<Real>(static_cast<T>(number));
    }
  });
}

Real Wrapped(__int128 number, DType dtype) {
  return WithBuiltIn(dtype, [&]<typename T>(T, int, int) -> Real {
    if constexpr (std::integral<T>) return static_cast<T>(number);
    return NAN;
  });
}

Real Spacing(Real number, DType dtype) {
  return WithBuiltIn(dtype, [&](auto, int digits, int least) {
    const int exponent = number == 0 ? least : std::max(std::ilogb(number) + 1, least);
    return std::ldexp(1.0L, exponent - digits);
  });
}

Matrix Input(const Table& table) {
  return WithBuiltIn(table.dtype, [&]<typename T>(T, int, int) {
    const auto cells = std::make_shared<std::vector<T>>();
    for (const Real cell : table.data) cells->push_back(static_cast<T>(cell));
    return FromHost(HostMatrix::Shared(table, {cells, cells->data()}));
  });
}

testing::AssertionResult Matches(const absl::StatusOr<HostMatrix>& actual, const Table& expected,
                                 Real spacings, Real slack) {
  if (!actual.ok()) return testing::AssertionFailure() << actual.status();
  if (actual->shape() != expected)
    return testing::AssertionFailure() << "wrong shape or type: " << *actual;
  const std::vector<Real> cells = Decoded(actual->cells().get(), expected);
  for (size_t i = 0; i < cells.size(); ++i) {
    const Real wanted = expected.data[i];
    if (cells[i] == wanted || (std::isnan(cells[i]) && std::isnan(wanted))) continue;
    if (spacings > 0 &&
        (cells[i] == Converted(wanted, expected.dtype) ||
         (std::isfinite(wanted) &&
          std::abs(cells[i] - wanted) <= spacings * Spacing(wanted, expected.dtype) + slack)))
      continue;
    return testing::AssertionFailure() << "cell " << i << " is " << cells[i] << ", not " << wanted;
  }
  return testing::AssertionSuccess();
}

}  // namespace weir::exact
