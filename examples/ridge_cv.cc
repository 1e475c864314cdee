// Cross-validates a ridge regression. Client threads each ask for (fold, lambda) pairs, knowing
// nothing of one another, and each fold's X'X is still computed once.

#include <algorithm>
#include <atomic>
#include <cmath>
#include <thread>

#include "absl/flags/flag.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "examples/cli.h"
#include "examples/ridge.h"

ABSL_FLAG(int, folds, 8, "The number of folds, from 2 to 1024");
ABSL_FLAG(std::vector<std::string>, lambdas,
          std::vector<std::string>({"0.01", "1", "100", "10000"}),
          "The penalties to try, separated by commas");
ABSL_FLAG(int, clients, 4, "The number of client threads, from 1 to 1024");

namespace examples {
namespace {

absl::StatusOr<std::vector<double>> ParseLambdas() {
  std::vector<double> lambdas;
  for (const std::string& text : absl::GetFlag(FLAGS_lambdas)) {
    double& lambda = lambdas.emplace_back();
    if (!absl::SimpleAtod(text, &lambda) || !std::isfinite(lambda) || lambda < 0) {
      return absl::InvalidArgumentError("--lambdas takes numbers of 0 or more, not '" + text + "'");
    }
  }
  if (lambdas.empty()) return absl::InvalidArgumentError("--lambdas is empty");
  return lambdas;
}

absl::StatusOr<Report> CrossValidate(weir::Runtime& runtime, const weir::Matrix& data) {
  const int folds = absl::GetFlag(FLAGS_folds);
  const int clients = absl::GetFlag(FLAGS_clients);
  const absl::StatusOr<std::vector<double>> lambdas = ParseLambdas();
  if (!lambdas.ok()) return lambdas.status();
  const absl::StatusOr<Regression> problem = SplitTarget(data);
  if (!problem.ok()) return problem.status();
  if (folds < 2 || folds > std::min<int64_t>(data.rows(), 1024)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "--folds must be from 2 to 1024, and no more than the data's ", data.rows(), " rows"));
  }
  if (clients < 1 || clients > 1024)
    return absl::InvalidArgumentError("--clients must be from 1 to 1024");

  const auto& [x, y] = *problem;
  std::vector<absl::StatusOr<weir::HostMatrix>> errors(folds * lambdas->size());
  std::atomic<size_t> next = 0;
  std::vector<std::jthread> threads(clients);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (size_t i = next++; i < errors.size(); i = next++) {
        const int fold = static_cast<int>(i % folds);
        errors[i] = runtime.Submit(HeldOutError(x, y, folds, fold, (*lambdas)[i / folds])).Get();
      }
    });
  }
  threads.clear();

  std::vector<double> mse(lambdas->size());
  for (size_t i = 0; i < errors.size(); ++i) {
    if (!errors[i].ok()) {
      return absl::Status(errors[i].status().code(),
                          absl::StrCat("fold ", i % folds, ", lambda ", (*lambdas)[i / folds], ": ",
                                       errors[i].status().message()));
    }
    mse[i / folds] += errors[i]->at(0, 0) / static_cast<double>(data.rows());
  }
  const weir::RuntimeStats stats = runtime.stats();
  return Report{{"lambdas", *lambdas},
                {"mse", mse},
                {"best_lambda", (*lambdas)[std::ranges::min_element(mse) - mse.begin()]},
                {"reuse_hits", stats.reuse_hits},
                {"evictions", stats.evictions},
                {"peak_device_bytes", static_cast<int64_t>(stats.peak_device_bytes)}};
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) {
  return examples::Main(argc, argv,
                        "Cross-validates a ridge regression of the last column on the others.",
                        examples::CrossValidate);
}
