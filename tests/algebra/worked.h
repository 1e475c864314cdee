// Random formulas of linear algebra, worked out on the host as they are written.

#ifndef WEIR_TESTS_ALGEBRA_WORKED_H_
#define WEIR_TESTS_ALGEBRA_WORKED_H_

#include <cstdint>
#include <vector>

#include "weir/weir.h"

namespace weir {

// The cells are row-major. Nothing but `matrix` has a handle to any part of the formula.
struct Worked {
  Matrix matrix;
  std::vector<long double> cells;
  std::vector<long double> magnitudes;  // The same formula on the operands' absolute values.
  int64_t roundings = 0;                // The n of docs/algebra.md.
};

Worked RandomFormula(uint64_t seed, DType dtype);

}  // namespace weir

#endif  // WEIR_TESTS_ALGEBRA_WORKED_H_
