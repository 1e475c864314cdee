// Operators for convolutional networks, with PyTorch's results. Floating types only: 16-bit
// cells are computed as floats, and each result is rounded to their type.
//
// They are in the Bazel target //:dnn, and in the package. cuDNN 9 is loaded when a GPU first runs
// a convolution. Each gradient is that of Sum(output * dy), for a `dy` with the output's
// dimensions.

#ifndef WEIR_DNN_H_
#define WEIR_DNN_H_

#include <cstdint>
#include <optional>

#include "weir/matrix.h"

#pragma GCC visibility push(default)
namespace weir {

// A matrix seen as N x C x H x W: each row is an image, one channel after another. An operator
// checks that the three multiply to matrix.cols(), and its error travels in its result's matrix.
struct Tensor {
  Matrix matrix;
  int64_t channels = 1;
  int64_t height = 1;
  int64_t width = 1;

  // The same dimensions over other cells, as in x.With(Relu(x.matrix)).
  Tensor With(const Matrix& cells) const { return {cells, channels, height, width}; }
};

struct Extent {
  int64_t height = 1;
  int64_t width = 1;
};

// Each is at most 32,768.
struct ConvOptions {
  Extent stride;
  Extent padding = {0, 0};  // Zeros, on both sides.
  Extent dilation;
  bool allow_tf32 = false;  // As for MatMul.
};

// Each row of `filters` gives one channel of the result, by cross-correlation. No operand or result
// may have more than 2^31 - 1 cells.
Tensor Conv2d(const Tensor& x, const Tensor& filters, const ConvOptions& options = {});
// Of the operand whose gradient this is, only the dimensions are used.
Tensor Conv2dInputGradient(const Tensor& x, const Tensor& filters, const Tensor& dy,
                           const ConvOptions& options = {});
Tensor Conv2dFilterGradient(const Tensor& x, const Tensor& filters, const Tensor& dy,
                            const ConvOptions& options = {});

struct PoolOptions {
  Extent window = {2, 2};
  std::optional<Extent> stride;  // By default, the window.
  Extent padding = {0, 0};       // At most half the window.
};

// Padding never wins, and a NaN always does. The first of equal cells gets the gradient.
Tensor MaxPool(const Tensor& x, const PoolOptions& options = {});
Tensor MaxPoolGradient(const Tensor& x, const Tensor& dy, const PoolOptions& options = {});
// Padding counts as zeros.
Tensor AveragePool(const Tensor& x, const PoolOptions& options = {});
Tensor AveragePoolGradient(const Tensor& x, const Tensor& dy, const PoolOptions& options = {});

// The rest fuse with the cell-wise operators around them. A value for each channel is given as a
// row or a column, and returned as a column.
Tensor BiasAdd(const Tensor& x, const Matrix& bias);
Tensor BiasMultiply(const Tensor& x, const Matrix& factors);
Matrix ChannelSums(const Tensor& x);
Tensor Relu(const Tensor& x);
Tensor ReluGradient(const Tensor& x, const Tensor& dy);

struct ChannelMoments {
  Matrix mean;
  Matrix variance;
};

struct BatchNormOptions {
  double epsilon = 1e-5;  // Added to the variance.
  double momentum = 0.1;  // The batch's share in the running moments.
};

// For inference: (x - mean) / sqrt(variance + epsilon) * scale + bias.
Tensor BatchNorm(const Tensor& x, const Matrix& scale, const Matrix& bias,
                 const ChannelMoments& moments, const BatchNormOptions& options = {});

struct BatchNormResult {
  Tensor output;
  ChannelMoments batch;    // Its variance divides by n.
  ChannelMoments running;  // Updated, with a variance that divides by n - 1.
};

// For training: normalises by the batch's own moments. A channel needs two cells or more.
BatchNormResult BatchNormTraining(const Tensor& x, const Matrix& scale, const Matrix& bias,
                                  const ChannelMoments& running,
                                  const BatchNormOptions& options = {});

struct BatchNormGradients {
  Tensor x;
  Matrix scale;
  Matrix bias;
};

// Of BatchNormTraining, which gave `batch`.
BatchNormGradients BatchNormGradient(const Tensor& x, const Matrix& scale,
                                     const ChannelMoments& batch, const Tensor& dy,
                                     const BatchNormOptions& options = {});

}  // namespace weir
#pragma GCC visibility pop

#endif  // WEIR_DNN_H_
