// Normalising each row of floating cells. `scale` and `shift` are 1 x cols, and have the type of x.
//
// The arithmetic is in float or better, and is rounded once. No step overflows or underflows unless
// the result does. A row's bits depend on no other row.

#ifndef WEIR_NORMS_H_
#define WEIR_NORMS_H_

#include "weir/matrix.h"

#pragma GCC visibility push(default)
namespace weir {

// (x - mean) / sqrt(variance + epsilon) * scale + shift, where the variance is over n.
Matrix LayerNorm(const Matrix& x, const Matrix& scale, const Matrix& shift, double epsilon = 1e-5);

// x / sqrt(the mean of x * x + epsilon) * scale.
Matrix RmsNorm(const Matrix& x, const Matrix& scale, double epsilon = 1e-6);

}  // namespace weir
#pragma GCC visibility pop

#endif  // WEIR_NORMS_H_
