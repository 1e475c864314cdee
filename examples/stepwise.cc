// Picks the features that best predict the last column, one at a time.

#include "examples/stepwise.h"

#include "absl/flags/flag.h"
#include "absl/strings/str_cat.h"
#include "examples/cli.h"

ABSL_FLAG(int64_t, select, 3, "How many features to pick");
ABSL_FLAG(int, clients, 4, "The number of client threads, from 1 to 1024");

namespace examples {
namespace {

absl::StatusOr<Report> Select(weir::Runtime& runtime, const weir::Matrix& data) {
  const absl::StatusOr<Regression> problem = SplitTarget(data);
  if (!problem.ok()) return problem.status();
  const auto& [x, y] = *problem;
  const int64_t count = absl::GetFlag(FLAGS_select);
  if (count < 1 || count > x.cols()) {
    return absl::InvalidArgumentError(
        absl::StrCat("--select must be from 1 to the data's ", x.cols(), " features"));
  }
  const int clients = absl::GetFlag(FLAGS_clients);
  if (clients < 1 || clients > 1024)
    return absl::InvalidArgumentError("--clients must be from 1 to 1024");
  const absl::StatusOr<Selection> selection = SelectStepwise(runtime, x, y, count, clients);
  if (!selection.ok()) return selection.status();
  const absl::StatusOr<double> total = runtime.GetScalar(SumOfSquares(y));
  if (!total.ok()) return total.status();
  std::vector<double> mse;
  for (double explained : selection->explained)
    mse.push_back(std::max(*total - explained, 0.0) / static_cast<double>(y.rows()));
  const weir::RuntimeStats stats = runtime.stats();
  return Report{{"columns", selection->columns},
                {"mse", mse},
                {"reuse_hits", stats.reuse_hits},
                {"steps", stats.steps}};
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) {
  return examples::Main(argc, argv,
                        "Picks the columns that best predict the last one, by forward selection.",
                        examples::Select);
}
