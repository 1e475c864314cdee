// Clusters the rows by k-means, starting from evenly spaced rows.

#include "examples/kmeans.h"

#include "absl/flags/flag.h"
#include "examples/cli.h"

ABSL_FLAG(int, clusters, 3, "The number of centres, from 1 to the number of rows");
ABSL_FLAG(int, iterations, 300, "The most steps");

namespace examples {
namespace {

using weir::Matrix;

absl::StatusOr<Report> Cluster(weir::Runtime& runtime, const Matrix& data) {
  const int64_t clusters = absl::GetFlag(FLAGS_clusters);
  if (clusters < 1 || clusters > data.rows())
    return absl::InvalidArgumentError("--clusters must be from 1 to the number of rows");
  if (absl::GetFlag(FLAGS_iterations) < 1)
    return absl::InvalidArgumentError("--iterations must be 1 or more");
  if (absl::Status finite = CheckFinite(runtime, data); !finite.ok()) return finite;
  const Matrix mean = Mean(data, weir::Axis::kEachCol);
  const Matrix x = runtime.Materialize(data - mean);
  const int64_t spacing = x.rows() / clusters;
  Matrix centres =
      GatherRows(x, weir::Sequence(clusters, 0, static_cast<double>(spacing), weir::DType::kInt64));

  Progress progress("largest move");
  int64_t steps = 0;
  absl::StatusOr<double> move;
  do {
    const Matrix before = std::exchange(centres, runtime.Materialize(MovedCentres(x, centres)));
    move = runtime.GetScalar(Max(Abs(centres - before)));
    if (!move.ok()) return move.status();
    progress.Note(++steps, *move);
  } while (steps < absl::GetFlag(FLAGS_iterations) && *move > 0);

  const Matrix nearest = Nearest(x, centres);
  const auto answers = WhenAll(runtime.Submit({SumOfSquares(x - GatherRows(centres, nearest)),
                                               Sum(OneHot(nearest, clusters), weir::Axis::kEachCol),
                                               centres + mean}))
                           .Get();
  if (!answers.ok()) return answers.status();
  return Report{{"steps", steps},
                {"inertia", (*answers)[0].at(0, 0)},
                {"sizes", CellsOf((*answers)[1])},
                {"centres", CellsOf((*answers)[2])}};
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) {
  return examples::Main(argc, argv, "Clusters the rows by k-means.", examples::Cluster,
                        examples::SampleClasses);
}
