// Principal components, from the eigenvectors of the covariance.

#include "absl/flags/flag.h"
#include "examples/cli.h"

ABSL_FLAG(int, components, 2, "How many to report, from 1 to the number of columns");

namespace examples {
namespace {

using weir::Matrix;

absl::StatusOr<Report> Analyse(weir::Runtime& runtime, const Matrix& data) {
  const int64_t count = absl::GetFlag(FLAGS_components);
  if (count < 1 || count > data.cols())
    return absl::InvalidArgumentError("--components must be from 1 to the number of columns");
  if (data.rows() < 2) return absl::InvalidArgumentError("the data needs two rows or more");
  if (absl::Status finite = CheckFinite(runtime, data); !finite.ok()) return finite;
  const Matrix x = data - Mean(data, weir::Axis::kEachCol);
  const auto [values, vectors] = SymmetricEigen(MatMul(Transpose(x), x) / (x.rows() - 1));
  const auto [variances, positions] = TopK(values, count);
  const auto answers = WhenAll(runtime.Submit({variances, variances / Sum(values),
                                               GatherRows(Transpose(vectors), positions)}))
                           .Get();
  if (!answers.ok()) return answers.status();
  return Report{{"variances", CellsOf((*answers)[0])},
                {"shares", CellsOf((*answers)[1])},
                {"components", CellsOf((*answers)[2])}};
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) {
  return examples::Main(argc, argv, "Finds the principal components.", examples::Analyse);
}
