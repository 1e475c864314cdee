// Summary statistics. They are submitted together, so one kernel reads the data once for all.

#include "examples/cli.h"

namespace examples {
namespace {

absl::StatusOr<Report> Describe(weir::Runtime& runtime, const weir::Matrix& x) {
  constexpr weir::Axis kCols = weir::Axis::kEachCol;
  const absl::StatusOr<std::vector<weir::HostMatrix>> results =
      WhenAll(runtime.Submit({Sum(NotEqual(x, 0)), Sum(x), Min(x), Max(x), Mean(x, kCols),
                              StandardDeviation(x, kCols, weir::Estimator::kSample)}))
          .Get();
  if (!results.ok()) return results.status();
  const std::vector<weir::HostMatrix>& answers = *results;
  return Report{{"rows", x.rows()},
                {"cols", x.cols()},
                {"nonzeros", static_cast<int64_t>(answers[0].at(0, 0))},
                {"sum", answers[1].at(0, 0)},
                {"min", answers[2].at(0, 0)},
                {"max", answers[3].at(0, 0)},
                {"col_means", CellsOf(answers[4])},
                {"col_sds", CellsOf(answers[5])}};
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) {
  return examples::Main(argc, argv, "Prints summary statistics of a matrix.", examples::Describe);
}
