// Two linear classifiers, and the accelerated gradient descent that trains both.

#ifndef WEIR_EXAMPLES_CLASSIFIERS_H_
#define WEIR_EXAMPLES_CLASSIFIERS_H_

#include <cmath>

#include "weir/weir.h"

namespace examples {

// Of the mean cross-entropy. `y` has a 1 in the column of each row's class.
inline weir::Matrix SoftmaxGradient(const weir::Matrix& x, const weir::Matrix& y,
                                    const weir::Matrix& w) {
  return MatMul(Transpose(x), Softmax(MatMul(x, w)) - y) / x.rows();
}

// Of the mean squared hinge loss. `y` is 1 or -1.
inline weir::Matrix HingeGradient(const weir::Matrix& x, const weir::Matrix& y,
                                  const weir::Matrix& w) {
  return MatMul(Transpose(x), -2 * y * Relu(1 - y * MatMul(x, w))) / x.rows();
}

// Nesterov's method for a loss plus penalty / 2 times the squared weights. `curvature` bounds the
// loss's second derivative.
struct Descent {
  Descent(const weir::Matrix& start, double curvature, double penalty)
      : weights(start),
        ahead(start),
        penalty(penalty),
        rate(1 / (curvature + penalty)),
        momentum((1 - std::sqrt(penalty * rate)) / (1 + std::sqrt(penalty * rate))) {}

  // Takes the loss's gradient at `ahead`.
  void Step(weir::Runtime& runtime, const weir::Matrix& loss_gradient) {
    const weir::Matrix whole = loss_gradient + penalty * ahead;
    const weir::Matrix next = ahead - rate * whole;
    const std::vector<weir::Matrix> held =
        runtime.Materialize({next, next + momentum * (next - weights), whole});
    weights = held[0];
    ahead = held[1];
    gradient = held[2];
  }

  weir::Matrix weights, ahead, gradient;
  double penalty, rate, momentum;
};

}  // namespace examples

#endif  // WEIR_EXAMPLES_CLASSIFIERS_H_
