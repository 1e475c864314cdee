// Cross-validates a ridge regression. Client threads each ask for (fold, lambda) pairs, knowing
// nothing of one another, and each fold's X'X is still computed once.

#include "examples/folds.h"
#include "examples/ridge.h"

namespace examples {
namespace {

absl::StatusOr<Report> CrossValidate(weir::Runtime& runtime, const weir::Matrix& data) {
  const absl::StatusOr<Regression> problem = SplitTarget(data);
  if (!problem.ok()) return problem.status();
  const absl::StatusOr<Trials> trials = Trials::FromFlags(data.rows());
  if (!trials.ok()) return trials.status();

  const auto& [x, y] = *problem;
  absl::StatusOr<Report> report = trials->Run([&](int /*client*/, int fold, double lambda) {
    return runtime.Submit(HeldOutError(x, y, trials->folds, fold, lambda));
  });
  if (!report.ok()) return report;
  const weir::RuntimeStats stats = runtime.stats();
  report->insert(report->end(),
                 {{"reuse_hits", stats.reuse_hits},
                  {"evictions", stats.evictions},
                  {"peak_device_bytes", static_cast<int64_t>(stats.peak_device_bytes)}});
  return report;
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) {
  return examples::Main(argc, argv,
                        "Cross-validates a ridge regression of the last column on the others.",
                        examples::CrossValidate);
}
