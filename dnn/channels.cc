// The operators that work channel by channel, as formulas that the planner fuses.

#include "dnn/channels.h"

#include "weir/cellwise.h"
#include "weir/reductions.h"
#include "weir/structure.h"

namespace weir {

Application CheckChannels(std::string_view name, const Tensor& x,
                          std::initializer_list<Matrix> vectors, const Tensor* dy) {
  Nodes operands = {NodeOf(x.matrix)};
  for (const Matrix& vector : vectors) operands.push_back(NodeOf(vector));
  if (dy != nullptr) operands.push_back(NodeOf(dy->matrix));
  Application checks(name, std::move(operands));
  RequireTensor(checks.RequireType(kAllFloatingTypes), x);
  for (const Matrix& vector : vectors) {
    checks.Require(
        vector.shape().cells() == x.channels && (vector.rows() == 1 || vector.cols() == 1),
        "a vector must have one cell for each channel");
  }
  if (dy != nullptr) RequireGradient(checks, *dy, x.matrix.rows(), x);
  return checks;
}

Matrix AsColumn(const Matrix& vector) { return Reshape(vector, vector.shape().cells(), 1); }

Matrix OverChannels(const Tensor& x, const Matrix& vector) {
  const DType dtype = x.matrix.dtype();
  return Reshape(Cast(AsColumn(vector), dtype) * Fill(x.channels, x.height * x.width, 1, dtype), 1,
                 x.matrix.cols());
}

Matrix WideChannelSums(const Tensor& x, const Matrix& cells) {
  const Matrix by_place = Sum(Cast(cells, DType::kDouble), Axis::kEachCol);
  return Sum(Reshape(by_place, x.channels, x.height * x.width), Axis::kEachRow);
}

Tensor BiasAdd(const Tensor& x, const Matrix& bias) {
  const Application checks = CheckChannels("BiasAdd", x, {bias});
  return x.With(checks.ok() ? x.matrix + OverChannels(x, bias) : ErrorMatrix(checks.status()));
}

Tensor BiasMultiply(const Tensor& x, const Matrix& factors) {
  const Application checks = CheckChannels("BiasMultiply", x, {factors});
  return x.With(checks.ok() ? x.matrix * OverChannels(x, factors) : ErrorMatrix(checks.status()));
}

Matrix ChannelSums(const Tensor& x) {
  const Application checks = CheckChannels("ChannelSums", x, {});
  if (!checks.ok()) return ErrorMatrix(checks.status());
  return Cast(WideChannelSums(x, x.matrix), x.matrix.dtype());
}

Tensor Relu(const Tensor& x) { return x.With(Relu(x.matrix)); }

Tensor ReluGradient(const Tensor& x, const Tensor& dy) {
  const Application checks = CheckChannels("ReluGradient", x, {}, &dy);
  return x.With(checks.ok() ? Where(x.matrix <= 0, 0, dy.matrix) : ErrorMatrix(checks.status()));
}

}  // namespace weir
