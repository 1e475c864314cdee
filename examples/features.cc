// Three heads predict the last column from the features of one convolutional trunk. Each is a
// request from its own thread, and builds the trunk for itself. Reuse computes it once.

#include <cmath>
#include <future>

#include "examples/cli.h"
#include "weir/dnn.h"

namespace examples {
namespace {

using weir::Matrix;
using weir::Tensor;

// Stands in for trained weights: cell i is sin(i * i).
Tensor Filters(int64_t count, int64_t channels) {
  const Matrix cells = Sin(Pow(weir::Sequence(count * channels * 9), 2));
  return {Reshape(cells, count, channels * 9), channels, 3, 3};
}

Tensor Trunk(const Tensor& images) {
  const Tensor edges = MaxPool(Relu(Conv2d(images, Filters(4, 1), {.padding = {1, 1}})));
  return Relu(Conv2d(edges, Filters(8, 4), {.padding = {1, 1}}));
}

Matrix Brightest(const Tensor& x) { return MaxPool(x, {.window = {x.height, x.width}}).matrix; }
Matrix Average(const Tensor& x) { return AveragePool(x, {.window = {x.height, x.width}}).matrix; }
Matrix Quarters(const Tensor& x) {
  return AveragePool(x, {.window = {x.height / 2, x.width / 2}}).matrix;
}

// The mean squared error of a ridge regression with a penalty of 1.
Matrix FitError(const Matrix& features, const Matrix& target) {
  const Matrix x = features - Mean(features, weir::Axis::kEachCol);
  const Matrix y = target - Mean(target);
  const Matrix beta = Solve(MatMul(Transpose(x), x) + weir::Eye(x.cols()), MatMul(Transpose(x), y));
  return Mean(Pow(MatMul(x, beta) - y, 2));
}

absl::StatusOr<Report> Extract(weir::Runtime& runtime, const Matrix& data) {
  const absl::StatusOr<Regression> split = SplitTarget(data);
  if (!split.ok()) return split.status();
  const int64_t side = std::lround(std::sqrt(split->x.cols()));
  if (side < 4 || side * side != split->x.cols())
    return absl::InvalidArgumentError(
        "a row must be a square image of 4 x 4 or more, and then a target");
  if (absl::Status finite = CheckFinite(runtime, data); !finite.ok()) return finite;
  const Tensor images = {split->x, 1, side, side};
  std::vector<std::future<absl::StatusOr<double>>> heads;
  for (const auto head : {Brightest, Average, Quarters}) {
    heads.push_back(std::async(std::launch::async, [&, head] {
      return runtime.GetScalar(FitError(head(Trunk(images)), split->y));
    }));
  }
  std::vector<double> errors;
  for (auto& head : heads) {
    const absl::StatusOr<double> error = head.get();
    if (!error.ok()) return error.status();
    errors.push_back(*error);
  }
  return Report{{"mse", errors}, {"convolutions", runtime.stats().operators["Conv2d"].steps}};
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) {
  return examples::Main(argc, argv, "Fits three heads on one convolutional trunk.",
                        examples::Extract, examples::SampleImages);
}
