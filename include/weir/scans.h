// Running totals.
//
// The result has the shape of x: each cell combines itself with those before it along `axis`. From
// a NaN on, all are NaN. Floats are carried in double and rounded once. Cells are grouped in a way
// that depends only on the shape and the kind of device, so a result repeats bit for bit.
//
// 16-bit cells are scanned as floats, and each result is rounded to their type. Sums and products
// of integers are int64, and wrap round.

#ifndef WEIR_SCANS_H_
#define WEIR_SCANS_H_

#include "weir/matrix.h"
#include "weir/types.h"

#pragma GCC visibility push(default)
namespace weir {

Matrix CumSum(const Matrix& x, Axis axis = Axis::kAll);

// The running product has an exponent of unlimited range. A cell is infinite or 0 only if its own
// product is out of range, and not because an earlier one was.
Matrix CumProduct(const Matrix& x, Axis axis = Axis::kAll);

// -0.0 counts as less than 0.0.
Matrix CumMin(const Matrix& x, Axis axis = Axis::kAll);
Matrix CumMax(const Matrix& x, Axis axis = Axis::kAll);

// The y for which y[i] = factors[i] y[i - 1] + terms[i] along `axis`, and y[0] = terms[0]. Floating
// types only. `factors` has the type of `terms`, and each of its sides is that of `terms` or 1.
// A factor of 0 starts afresh, even after a NaN or an infinity.
Matrix LinearRecurrence(const Matrix& factors, const Matrix& terms, Axis axis = Axis::kAll);

}  // namespace weir
#pragma GCC visibility pop

#endif  // WEIR_SCANS_H_
