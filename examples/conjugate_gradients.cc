// Solves A x = A 1 for a symmetric, positive definite A.

#include "examples/conjugate_gradients.h"

#include <cmath>

#include "absl/flags/flag.h"
#include "absl/strings/str_cat.h"
#include "examples/cli.h"

ABSL_FLAG(double, tolerance, 1e-8, "The relative residual to reach");
ABSL_FLAG(int64_t, iterations, 100000, "The most steps to take");

namespace examples {
namespace {

absl::StatusOr<Report> SolveSystem(weir::Runtime& runtime, const weir::Matrix& a) {
  if (a.rows() != a.cols()) return absl::InvalidArgumentError("the matrix must be square");
  const weir::Matrix b = runtime.Materialize(Sum(a, weir::Axis::kEachRow));
  ConjugateGradients state(b);
  const weir::Matrix scale = runtime.Materialize(Maximum(state.squares, 1e-300));
  const double tolerance = absl::GetFlag(FLAGS_tolerance);
  int64_t steps = 0;
  for (;; ++steps) {
    const absl::StatusOr<double> residual = runtime.GetScalar(Sqrt(state.squares / scale));
    if (!residual.ok()) return residual.status();
    if (*residual <= tolerance) break;
    if (steps >= absl::GetFlag(FLAGS_iterations) || !std::isfinite(*residual)) {
      return absl::InvalidArgumentError(
          absl::StrCat("the relative residual is ", *residual, " after ", steps,
                       " steps; is the matrix symmetric and positive definite?"));
    }
    state.Step(a);
  }
  const auto results =
      WhenAll(runtime.Submit({Sqrt(SumOfSquares(b - MatMul(a, state.x)) / scale), state.x})).Get();
  if (!results.ok()) return results.status();
  return Report{{"iterations", steps},
                {"relative_residual", (*results)[0].at(0, 0)},
                {"x", CellsOf((*results)[1])}};
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) {
  return examples::Main(argc, argv, "Solves A x = A 1 by conjugate gradients.",
                        examples::SolveSystem, examples::SampleLaplacian);
}
