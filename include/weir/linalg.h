// Products and solvers. Float and double only.

#ifndef WEIR_LINALG_H_
#define WEIR_LINALG_H_

#include "weir/matrix.h"

namespace weir {

struct MatMulOptions {
  // Lets a GPU round float operands to 10 bits of mantissa, and use its tensor cores.
  bool allow_tf32 = false;
};

// The matrix product. A Transpose() of either operand is never built.
Matrix MatMul(const Matrix& a, const Matrix& b, const MatMulOptions& options = {});

// The x for which a x = b, by LU with row pivoting. The request fails with InvalidArgument if a or
// b holds a NaN or an infinity, or if a is singular: a pivot is zero, or is no larger than the
// rounding error made in computing it.
Matrix Solve(const Matrix& a, const Matrix& b);

}  // namespace weir

#endif  // WEIR_LINALG_H_
