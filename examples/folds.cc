#include "examples/folds.h"

#include <algorithm>
#include <cmath>
#include <thread>

#include "absl/flags/flag.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

ABSL_FLAG(int, folds, 8, "The number of folds, from 2 to 1024");
ABSL_FLAG(std::vector<std::string>, lambdas,
          std::vector<std::string>({"0.01", "1", "100", "10000"}),
          "The penalties to try, separated by commas");
ABSL_FLAG(int, clients, 4, "The number of client threads, from 1 to 1024");

namespace examples {

absl::StatusOr<Trials> Trials::FromFlags(int64_t rows) {
  Trials trials = {rows, absl::GetFlag(FLAGS_folds), absl::GetFlag(FLAGS_clients)};
  for (const std::string& text : absl::GetFlag(FLAGS_lambdas)) {
    double& lambda = trials.lambdas.emplace_back();
    if (!absl::SimpleAtod(text, &lambda) || !std::isfinite(lambda) || lambda < 0) {
      return absl::InvalidArgumentError("--lambdas takes numbers of 0 or more, not '" + text + "'");
    }
  }
  if (trials.lambdas.empty()) return absl::InvalidArgumentError("--lambdas is empty");
  if (trials.folds < 2 || trials.folds > std::min<int64_t>(rows, 1024)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "--folds must be from 2 to 1024, and no more than the data's ", rows, " rows"));
  }
  if (trials.clients < 1 || trials.clients > 1024)
    return absl::InvalidArgumentError("--clients must be from 1 to 1024");
  return trials;
}

absl::StatusOr<Report> Trials::Run(const Trial& trial) const {
  std::vector<absl::StatusOr<weir::HostMatrix>> errors(folds * lambdas.size());
  std::vector<std::jthread> threads(clients);
  for (int client = 0; client < clients; ++client) {
    threads[client] = std::jthread([&, client] {
      for (size_t i = client; i < errors.size(); i += clients)
        errors[i] = trial(client, static_cast<int>(i % folds), lambdas[i / folds]).Get();
    });
  }
  threads.clear();

  std::vector<double> mse(lambdas.size());
  for (size_t i = 0; i < errors.size(); ++i) {
    if (!errors[i].ok()) {
      return absl::Status(errors[i].status().code(),
                          absl::StrCat("fold ", i % folds, ", lambda ", lambdas[i / folds], ": ",
                                       errors[i].status().message()));
    }
    mse[i / folds] += errors[i]->at(0, 0) / static_cast<double>(rows);
  }
  return Report{{"lambdas", lambdas},
                {"mse", mse},
                {"best_lambda", lambdas[std::ranges::min_element(mse) - mse.begin()]}};
}

}  // namespace examples
