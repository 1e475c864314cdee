// Trains a logistic regression on more data than the device budget. The code is what it would be
// with room to spare: Weir cuts the matrix into panels, keeps what fits and streams the rest.

#include "absl/flags/flag.h"
#include "examples/cli.h"

ABSL_FLAG(int, passes, 20, "The number of gradient steps, from 1 to 100000");

namespace examples {
namespace {

absl::StatusOr<Report> Train(weir::Runtime& runtime, const weir::Matrix& data) {
  const int passes = absl::GetFlag(FLAGS_passes);
  if (passes < 1 || passes > 100000)
    return absl::InvalidArgumentError("--passes must be from 1 to 100000");
  const absl::StatusOr<Regression> problem = SplitTarget(data);
  if (!problem.ok()) return problem.status();
  const weir::Matrix& x = problem->x;
  const weir::Matrix labels = problem->y > 0;

  weir::Matrix beta = weir::Fill(x.cols(), 1, 0);
  for (int pass = 0; pass < passes; ++pass) {
    const weir::Matrix gradient = MatMul(Transpose(x), Sigmoid(MatMul(x, beta)) - labels);
    beta = runtime.Materialize(beta - gradient / x.rows());
  }
  const absl::StatusOr<std::vector<weir::HostMatrix>> results =
      WhenAll(runtime.Submit({beta, Mean(Equal(MatMul(x, beta) > 0, labels))})).Get();
  if (!results.ok()) return results.status();
  const weir::RuntimeStats stats = runtime.stats();
  return Report{{"coefficients", CellsOf((*results)[0])},
                {"accuracy", (*results)[1].at(0, 0)},
                {"data_bytes", static_cast<int64_t>(data.shape().bytes())},
                {"peak_device_bytes", static_cast<int64_t>(stats.peak_device_bytes)},
                {"uploaded_bytes", static_cast<int64_t>(stats.uploaded_bytes)}};
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) {
  examples::SetDefaultBudget(1000000);
  return examples::Main(argc, argv,
                        "Predicts whether the last column is positive, within a budget of 1 MB.",
                        examples::Train);
}
