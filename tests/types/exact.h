// Cells of any type as long doubles, which hold them all. The compiler's own 16-bit types do the
// rounding, so nothing here depends on Weir's.

#ifndef WEIR_TESTS_TYPES_EXACT_H_
#define WEIR_TESTS_TYPES_EXACT_H_

#include <cstdint>
#include <functional>
#include <vector>

#include "tests/support/runtime_test.h"

namespace weir::exact {

using Real = long double;

struct Table : Shape {
  std::vector<Real> data;

  // A side of 1 broadcasts.
  Real at(int64_t row, int64_t col) const {
    return data[(rows == 1 ? 0 : row) * cols + (cols == 1 ? 0 : col)];
  }
};

Table Generate(const Shape& shape, const std::function<Real(int64_t row, int64_t col)>& cell);
// Every bit pattern of a 16-bit type, as a row.
Table EveryValue(DType dtype);

// To the nearest value of a floating type. For an integer type, towards zero and saturating.
Real Converted(Real number, DType dtype);
// The low bits, as an integer of this type.
Real Wrapped(__int128 number, DType dtype);
// The distance between neighbouring values of a floating type, around `number`.
Real Spacing(Real number, DType dtype);

// The cells must be values of the table's type.
Matrix Input(const Table& table);

// NaN matches NaN. A finite cell may be off by `spacings` of its type, plus `slack`.
testing::AssertionResult Matches(const absl::StatusOr<HostMatrix>& actual, const Table& expected,
                                 Real spacings = 0, Real slack = 0);

}  // namespace weir::exact

#endif  // WEIR_TESTS_TYPES_EXACT_H_
