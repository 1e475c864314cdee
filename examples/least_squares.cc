// Regresses the last column on the others by QR, which stays accurate where X'X would not.

#include "examples/cli.h"

namespace examples {
namespace {

absl::StatusOr<Report> Fit(weir::Runtime& runtime, const weir::Matrix& data) {
  const absl::StatusOr<Regression> problem = SplitTarget(data);
  if (!problem.ok()) return problem.status();
  const absl::StatusOr<weir::HostMatrix> beta =
      runtime.Submit(LeastSquares(problem->x, problem->y)).Get();
  if (!beta.ok()) return beta.status();
  return Report{{"coefficients", CellsOf(*beta)}};
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) {
  return examples::Main(argc, argv, "Fits the last column to the others by least squares.",
                        examples::Fit);
}
