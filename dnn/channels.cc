// The operators that work channel by channel, as formulas that the planner fuses.

#include <cmath>
#include <initializer_list>

#include "dnn/checks.h"
#include "weir/cellwise.h"
#include "weir/reductions.h"
#include "weir/structure.h"

namespace weir {
namespace {

// `vectors` have a cell for each channel. `dy` may be null.
Application Checked(std::string_view name, const Tensor& x, std::initializer_list<Matrix> vectors,
                    const Tensor* dy = nullptr) {
  Nodes operands = {NodeOf(x.matrix)};
  for (const Matrix& vector : vectors) operands.push_back(NodeOf(vector));
  if (dy != nullptr) operands.push_back(NodeOf(dy->matrix));
  Application checks(name, std::move(operands));
  RequireTensor(checks.RequireFloating(), x);
  for (const Matrix& vector : vectors) {
    checks.Require(
        vector.shape().cells() == x.channels && (vector.rows() == 1 || vector.cols() == 1),
        "a vector must have one cell for each channel");
  }
  if (dy != nullptr) RequireGradient(checks, *dy, x.matrix.rows(), x);
  return checks;
}

Application& RequireOptions(Application& checks, const BatchNormOptions& options) {
  return checks
      .Require(options.epsilon >= 0 && std::isfinite(options.epsilon),
               "epsilon must be finite, and not negative")
      .Require(options.momentum >= 0 && options.momentum <= 1, "momentum must be from 0 to 1");
}

Matrix Column(const Matrix& vector) { return Reshape(vector, vector.shape().cells(), 1); }

// A row that broadcasts over the images, with each channel's value in all its cells.
Matrix Spread(const Tensor& x, const Matrix& vector) {
  return Reshape(Column(vector) * Fill(x.channels, x.height * x.width, 1, vector.dtype()), 1,
                 x.matrix.cols());
}

double CellsPerChannel(const Tensor& x) {
  return static_cast<double>(x.matrix.rows() * x.height * x.width);
}

Matrix ChannelMeans(const Tensor& x) { return ChannelSums(x) / CellsPerChannel(x); }

Matrix InverseDeviation(const ChannelMoments& moments, const BatchNormOptions& options) {
  return 1 / Sqrt(Column(moments.variance) + options.epsilon);
}

}  // namespace

Tensor BiasAdd(const Tensor& x, const Matrix& bias) {
  const Application checks = Checked("BiasAdd", x, {bias});
  return x.With(checks.ok() ? x.matrix + Spread(x, bias) : ErrorMatrix(checks.status()));
}

Tensor BiasMultiply(const Tensor& x, const Matrix& factors) {
  const Application checks = Checked("BiasMultiply", x, {factors});
  return x.With(checks.ok() ? x.matrix * Spread(x, factors) : ErrorMatrix(checks.status()));
}

Matrix ChannelSums(const Tensor& x) {
  const Application checks = Checked("ChannelSums", x, {});
  if (!checks.ok()) return ErrorMatrix(checks.status());
  return Sum(Reshape(Sum(x.matrix, Axis::kEachCol), x.channels, x.height * x.width),
             Axis::kEachRow);
}

Tensor Relu(const Tensor& x) { return x.With(Relu(x.matrix)); }

Tensor ReluGradient(const Tensor& x, const Tensor& dy) {
  const Application checks = Checked("ReluGradient", x, {}, &dy);
  return x.With(checks.ok() ? Where(x.matrix <= 0, 0, dy.matrix) : ErrorMatrix(checks.status()));
}

Tensor BatchNorm(const Tensor& x, const Matrix& scale, const Matrix& bias,
                 const ChannelMoments& moments, const BatchNormOptions& options) {
  Application checks = Checked("BatchNorm", x, {scale, bias, moments.mean, moments.variance});
  if (!RequireOptions(checks, options).ok()) return x.With(ErrorMatrix(checks.status()));
  return BiasAdd(
      BiasMultiply(BiasAdd(x, -moments.mean), Column(scale) * InverseDeviation(moments, options)),
      bias);
}

BatchNormResult BatchNormTraining(const Tensor& x, const Matrix& scale, const Matrix& bias,
                                  const ChannelMoments& running, const BatchNormOptions& options) {
  Application checks =
      Checked("BatchNormTraining", x, {scale, bias, running.mean, running.variance});
  const double count = checks.ok() ? CellsPerChannel(x) : 0;
  if (!RequireOptions(checks, options)
           .Require(count > 1, "a channel needs two cells or more")
           .ok()) {
    const Matrix error = ErrorMatrix(checks.status());
    return {x.With(error), {error, error}, {error, error}};
  }
  const Matrix mean = ChannelMeans(x);
  const Matrix centred = BiasAdd(x, -mean).matrix;
  const ChannelMoments batch = {mean, ChannelMeans(x.With(centred * centred))};
  const auto blend = [&](const Matrix& old, const Matrix& fresh) {
    return (1 - options.momentum) * Column(old) + options.momentum * fresh;
  };
  return {
      BatchNorm(x, scale, bias, batch, options),
      batch,
      {blend(running.mean, mean), blend(running.variance, batch.variance * (count / (count - 1)))}};
}

BatchNormGradients BatchNormGradient(const Tensor& x, const Matrix& scale,
                                     const ChannelMoments& batch, const Tensor& dy,
                                     const BatchNormOptions& options) {
  Application checks = Checked("BatchNormGradient", x, {scale, batch.mean, batch.variance}, &dy);
  if (!RequireOptions(checks, options).ok()) {
    const Matrix error = ErrorMatrix(checks.status());
    return {x.With(error), error, error};
  }
  const Matrix inverse = InverseDeviation(batch, options);
  const Tensor normal = BiasMultiply(BiasAdd(x, -batch.mean), inverse);
  const Matrix by_bias = ChannelSums(dy);
  const Matrix by_scale = ChannelSums(dy.With(dy.matrix * normal.matrix));
  const double count = CellsPerChannel(x);
  const Tensor through_moments = BiasAdd(BiasMultiply(normal, by_scale / count), by_bias / count);
  return {BiasMultiply(dy.With(dy.matrix - through_moments.matrix), Column(scale) * inverse),
          by_scale, by_bias};
}

}  // namespace weir
