// What the examples share: common flags, input and the report.

#ifndef WEIR_EXAMPLES_CLI_H_
#define WEIR_EXAMPLES_CLI_H_

#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "weir/weir.h"

namespace examples {

// Named results, printed in order or, under --json, as one JSON object.
using Report = std::vector<std::pair<
    std::string, std::variant<int64_t, double, std::vector<int64_t>, std::vector<double>>>>;

// Seeded data: features and a last column that depends on them; a sparse graph of 100 nodes; and
// the second difference on 100 points.
weir::HostMatrix SampleRegression();
weir::HostMatrix SampleGraph();
weir::HostMatrix SampleLaplacian();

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

struct Regression {
  weir::Matrix x, y;
};

// The last column is the target.
absl::StatusOr<Regression> SplitTarget(const weir::Matrix& data);

// Call before Main() to change what --device_memory is by default.
void SetDefaultBudget(uint64_t bytes);

std::vector<double> CellsOf(const weir::HostMatrix& matrix);

}  // namespace examples

#endif  // WEIR_EXAMPLES_CLI_H_
