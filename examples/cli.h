// What the examples share: common flags, input and the report.

#ifndef WEIR_EXAMPLES_CLI_H_
#define WEIR_EXAMPLES_CLI_H_

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/clock.h"
#include "weir/weir.h"

namespace examples {

// Named results, printed in order or, under --json, as one JSON object.
using Report = std::vector<
    std::pair<std::string,
              std::variant<int64_t, double, std::vector<int64_t>, std::vector<double>,
                           std::vector<std::vector<int64_t>>, std::vector<std::vector<double>>>>>;

// Seeded data: features and a last column that depends on them; a sparse graph of 100 nodes; and
// the second difference on 100 points.
weir::HostMatrix SampleRegression();
weir::HostMatrix SampleGraph();
weir::HostMatrix SampleLaplacian();
// And three clouds of points, with their numbers in the last column; and noisy images of 16 x 16
// with a vertical line, whose brightness is in the last column.
weir::HostMatrix SampleClasses();
weir::HostMatrix SampleImages();

// Parses the flags, and calls `body` with a runtime that has them and `options`. Gives an exit
// code.
int WithRuntime(int argc, char** argv, const std::string& usage, weir::RuntimeOptions options,
                const std::function<absl::Status(weir::Runtime&)>& body);

// The same, but it also reads --data as doubles, and prints what `body` reports.
// Without --data, it takes `sample`.
int Main(
    int argc, char** argv, const std::string& usage,
    const std::function<absl::StatusOr<Report>(weir::Runtime&, const weir::Matrix& data)>& body,
    weir::HostMatrix (*sample)() = SampleRegression);

// The parts of Main(), for a program that reads its data in its own way.
std::filesystem::path DataPath();  // Empty without --data.
// `bazel run` starts the program somewhere else than where the user stands.
std::filesystem::path UsersPath(const std::filesystem::path& path);
absl::Status TraceAndPrint(weir::Runtime& runtime,
                           const std::function<absl::StatusOr<Report>()>& body);

// For a program that defines --dtype.
absl::StatusOr<weir::DType> FloatOrHalf(const std::string& name);

struct Regression {
  weir::Matrix x, y;
};

// The last column is the target.
absl::StatusOr<Regression> SplitTarget(const weir::Matrix& data);

// Fails if there are no cells, or if one is NaN or infinite.
absl::Status CheckFinite(weir::Runtime& runtime, const weir::Matrix& data);

// Prints a loop's step and one figure to standard error, once a second. Under --json it is silent.
class Progress {
 public:
  explicit Progress(std::string figure) : figure_(std::move(figure)) {}
  void Note(int64_t step, double value);

 private:
  const std::string figure_;
  absl::Time last_ = absl::Now();
};

// Call before Main() to change what --device_memory is by default.
void SetDefaultBudget(uint64_t bytes);

std::vector<double> CellsOf(const weir::HostMatrix& matrix);

// Of a matrix of Ts.
template <typename T, typename Figure = T>
std::vector<std::vector<Figure>> RowsOf(const weir::HostMatrix& matrix) {
  std::vector<std::vector<Figure>> rows;
  for (int64_t row = 0; row < matrix.rows(); ++row) {
    const auto cells = matrix.values<T>().subspan(row * matrix.cols(), matrix.cols());
    rows.emplace_back(cells.begin(), cells.end());
  }
  return rows;
}

}  // namespace examples

#endif  // WEIR_EXAMPLES_CLI_H_
