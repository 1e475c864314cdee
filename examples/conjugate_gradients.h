// One step of conjugate gradients, as the formulas read.

#ifndef WEIR_EXAMPLES_CONJUGATE_GRADIENTS_H_
#define WEIR_EXAMPLES_CONJUGATE_GRADIENTS_H_

#include "weir/weir.h"

namespace examples {

// For a x = b, where a is symmetric and positive definite, from x = 0.
struct ConjugateGradients {
  explicit ConjugateGradients(const weir::Matrix& b)
      : x(weir::Fill(b.rows(), 1, 0, b.dtype())), residual(b), direction(b), squares(Sum(b * b)) {}

  void Step(const weir::Matrix& a) {
    const weir::Matrix image = MatMul(a, direction);
    const weir::Matrix length = squares / Sum(direction * image);
    x = x + length * direction;
    residual = residual - length * image;
    const weir::Matrix next = Sum(residual * residual);
    direction = residual + next / squares * direction;
    squares = next;
  }

  weir::Matrix x, residual, direction;
  weir::Matrix squares;  // Of the residual.
};

}  // namespace examples

#endif  // WEIR_EXAMPLES_CONJUGATE_GRADIENTS_H_
