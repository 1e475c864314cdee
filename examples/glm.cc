// A generalised linear model of the last column, by iteratively reweighted least squares. The step
// is written as a textbook has it, and neither W nor the inverse is ever built.

#include <string>

#include "absl/flags/flag.h"
#include "examples/cli.h"

ABSL_FLAG(std::string, family, "poisson", "poisson for counts, or binomial for shares from 0 to 1");
ABSL_FLAG(int, iterations, 50, "The most steps to take");

namespace examples {
namespace {

using weir::Matrix;

// With the canonical link, so that the variance is also the slope of the mean.
struct Family {
  Matrix Mean(const Matrix& eta) const { return is_binomial ? Sigmoid(eta) : Exp(eta); }
  Matrix Variance(const Matrix& mu) const {
    return Maximum(is_binomial ? mu * (1 - mu) : mu, 1e-12);
  }
  // A predictor whose mean is near y.
  Matrix Start(const Matrix& y) const { return Log(is_binomial ? (y + 0.5) / (1.5 - y) : y + 0.5); }
  Matrix IsOutside(const Matrix& y) const { return is_binomial ? Or(y < 0, y > 1) : y < 0; }

  bool is_binomial;
};

// (X'W X)^-1 X'W z.
Matrix Reweighted(const Family& family, const Matrix& x, const Matrix& y, const Matrix& eta) {
  const Matrix mu = family.Mean(eta);
  const Matrix variance = family.Variance(mu);
  const Matrix w = Diag(variance);
  const Matrix z = eta + (y - mu) / variance;
  const Matrix information = MatMul(MatMul(Transpose(x), w), x);
  return MatMul(MatMul(MatMul(Inverse(information), Transpose(x)), w), z);
}

absl::StatusOr<Report> Fit(weir::Runtime& runtime, const Matrix& data) {
  const std::string name = absl::GetFlag(FLAGS_family);
  if (name != "poisson" && name != "binomial")
    return absl::InvalidArgumentError("--family must be poisson or binomial");
  const Family family = {name == "binomial"};
  const absl::StatusOr<Regression> split = SplitTarget(data);
  if (!split.ok()) return split.status();
  const absl::StatusOr<double> outside = runtime.GetScalar(Sum(family.IsOutside(split->y)));
  if (!outside.ok()) return outside.status();
  if (*outside > 0) return absl::InvalidArgumentError("a target is outside the family's range");

  const Matrix x = runtime.Materialize(weir::CBind({split->x, weir::Fill(data.rows(), 1, 1)}));
  Matrix eta = family.Start(split->y);
  for (int64_t step = 1; step <= absl::GetFlag(FLAGS_iterations); ++step) {
    const Matrix beta = runtime.Materialize(Reweighted(family, x, split->y, eta));
    const Matrix next = runtime.Materialize(MatMul(x, beta));
    const absl::StatusOr<double> change = runtime.GetScalar(Max(Abs(next - eta)));
    if (!change.ok()) return change.status();
    eta = next;
    if (*change > 1e-8) continue;
    const absl::StatusOr<weir::HostMatrix> weights = runtime.Submit(beta).Get();
    if (!weights.ok()) return weights.status();
    return Report{{"iterations", step}, {"weights", CellsOf(*weights)}};
  }
  return absl::FailedPreconditionError("the fit has not converged within --iterations");
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) {
  return examples::Main(argc, argv, "A generalised linear model of the last column.", examples::Fit,
                        examples::SampleClasses);
}
