// A plain evaluator in long double, which also bounds the rounding error that a device may make.

#ifndef WEIR_TESTS_SUPPORT_REFERENCE_H_
#define WEIR_TESTS_SUPPORT_REFERENCE_H_

#include <cstdint>
#include <functional>
#include <vector>

#include "tests/support/matchers.h"
#include "weir/host_matrix.h"

namespace weir::reference {

using Real = long double;

// A right answer lies within `error` of `value`. If the error is infinite, anything may be right.
struct Cell {
  Real value = 0;
  Real error = 0;
};

struct Table : Shape {
  std::vector<Cell> data;

  // A side of 1 broadcasts.
  const Cell& at(int64_t row, int64_t col) const {
    return data[(rows == 1 ? 0 : row) * cols + (cols == 1 ? 0 : col)];
  }
};

Table Generate(const Shape& shape, const std::function<Cell(int64_t row, int64_t col)>& cell);
Table Exactly(const HostMatrix& matrix);

// `f` must be monotonic, or nearly so, in each operand over its error. It is rounded to `dtype`
// with an error of at most `ulps`.
Table Map(const Table& a, const Table& b, DType dtype, int ulps,
          const std::function<Real(Real, Real)>& f);

enum class Fold : uint8_t { kSum, kMean, kVariance, kMin, kMax, kArgMin, kArgMax };
Table Reduce(const Table& x, Fold fold, Axis axis);

Table Transposed(const Table& x);
Table Product(const Table& a, const Table& b);
// For a strictly diagonally dominant matrix.
Table Solution(const Table& a, const Table& b);

// Adds to `tight` the cells whose bound is small enough for the check to mean something.
testing::AssertionResult Agrees(const HostMatrix& actual, const Table& expected, int64_t& tight);

}  // namespace weir::reference

#endif  // WEIR_TESTS_SUPPORT_REFERENCE_H_
