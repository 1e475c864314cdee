// Ranks the nodes of a graph that has an edge from i to j for each cell (i, j) that is not 0.

#include "absl/flags/flag.h"
#include "examples/cli.h"

ABSL_FLAG(int, iterations, 100, "The number of steps");

namespace examples {
namespace {

absl::StatusOr<Report> Rank(weir::Runtime& runtime, const weir::Matrix& graph) {
  constexpr double kDamping = 0.85;
  if (graph.rows() != graph.cols() || graph.rows() == 0)
    return absl::InvalidArgumentError("the matrix must be square, and not empty");
  if (absl::GetFlag(FLAGS_iterations) < 0)
    return absl::InvalidArgumentError("--iterations must be 0 or more");
  const auto nodes = static_cast<double>(graph.rows());
  const weir::Matrix edges = NotEqual(ToSparse(graph), 0);
  const weir::Matrix degrees = runtime.Materialize(Sum(edges, weir::Axis::kEachRow));
  const weir::Matrix walk = runtime.Materialize(Transpose(edges / degrees));
  weir::Matrix ranks = weir::Fill(graph.rows(), 1, 1 / nodes);
  for (int i = 0; i < absl::GetFlag(FLAGS_iterations); ++i) {
    const weir::Matrix stranded = Sum(Equal(degrees, 0) * ranks);
    // Nothing will ask for these steps again, so they need not fill the cache.
    ranks = runtime.Materialize(
        kDamping * (MatMul(walk, ranks) + stranded / nodes) + (1 - kDamping) / nodes,
        {.reuse = false});
  }
  const absl::StatusOr<weir::HostMatrix> result = runtime.Submit(ranks).Get();
  if (!result.ok()) return result.status();
  return Report{{"ranks", CellsOf(*result)}};
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) {
  return examples::Main(argc, argv, "Computes the PageRank of a graph.", examples::Rank,
                        examples::SampleGraph);
}
