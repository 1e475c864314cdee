// Operators that combine many cells into one.
//
// The result is 1 x 1 for Axis::kAll, rows x 1 for kEachRow and 1 x cols for kEachCol. A NaN among
// the cells gives NaN. Floats are summed in double and rounded once. No step overflows or
// underflows unless the result does.
//
// 16-bit cells are reduced as floats, and the result is rounded to their type. To keep the float,
// reduce Cast(x, DType::kFloat), which is not stored. Of integers, sums and products are int64 and
// wrap round, and means and spreads are double.

#ifndef WEIR_REDUCTIONS_H_
#define WEIR_REDUCTIONS_H_

#include <cstdint>

#include "weir/matrix.h"
#include "weir/types.h"

#pragma GCC visibility push(default)
namespace weir {

// Of no cells these are 0, 0, 1 and NaN.
Matrix Sum(const Matrix& x, Axis axis = Axis::kAll);
Matrix SumOfSquares(const Matrix& x, Axis axis = Axis::kAll);
Matrix Product(const Matrix& x, Axis axis = Axis::kAll);
Matrix Mean(const Matrix& x, Axis axis = Axis::kAll);

enum class Estimator : uint8_t {
  kPopulation,  // Divides by n, as NumPy does by default.
  kSample,      // Divides by n - 1.
};

// One pass, and accurate even where the mean dwarfs the spread. NaN if the divisor is not positive.
Matrix Variance(const Matrix& x, Axis axis = Axis::kAll,
                Estimator estimator = Estimator::kPopulation);
Matrix StandardDeviation(const Matrix& x, Axis axis = Axis::kAll,
                         Estimator estimator = Estimator::kPopulation);

// Of no cells these are errors.
Matrix Min(const Matrix& x, Axis axis = Axis::kAll);
Matrix Max(const Matrix& x, Axis axis = Axis::kAll);

// The int64 position of the first NaN or, if there is none, of the first extreme cell.
Matrix ArgMin(const Matrix& x, Axis axis = Axis::kAll);
Matrix ArgMax(const Matrix& x, Axis axis = Axis::kAll);

// log(sum(exp(x))), without overflow. Of no cells it is minus infinity. Floating types only.
Matrix LogSumExp(const Matrix& x, Axis axis = Axis::kAll);

// exp(x) scaled to sum to 1 along `axis`, without overflow. Has the shape of x. Floating types
// only.
Matrix Softmax(const Matrix& x, Axis axis = Axis::kEachRow);

}  // namespace weir
#pragma GCC visibility pop

#endif  // WEIR_REDUCTIONS_H_
