// Factors a non-negative matrix as W H', by Lee and Seung's updates for the Kullback-Leibler
// divergence. W H' is evaluated only where the matrix has entries.

#include "absl/flags/flag.h"
#include "examples/cli.h"

ABSL_FLAG(int, rank, 4, "The number of factors, from 1 to 4096");
ABSL_FLAG(int, iterations, 50, "The number of updates");

namespace examples {
namespace {

using weir::Matrix;

constexpr double kTiny = 1e-100;

// The better `w`, for x close to w h'.
Matrix Updated(const Matrix& x, const Matrix& w, const Matrix& h) {
  return w * MatMul(x / (MatMul(w, Transpose(h)) + kTiny), h) /
         (Sum(h, weir::Axis::kEachCol) + kTiny);
}

Matrix Divergence(const Matrix& x, const Matrix& w, const Matrix& h) {
  const Matrix fitted = Sum(Sum(w, weir::Axis::kEachCol) * Sum(h, weir::Axis::kEachCol));
  return Sum(x * (Log(x / (MatMul(w, Transpose(h)) + kTiny)) - 1)) + fitted;
}

absl::StatusOr<Report> Factor(weir::Runtime& runtime, const Matrix& data) {
  const int rank = absl::GetFlag(FLAGS_rank);
  if (rank < 1 || rank > 4096) return absl::InvalidArgumentError("--rank must be from 1 to 4096");
  if (absl::GetFlag(FLAGS_iterations) < 1)
    return absl::InvalidArgumentError("--iterations must be 1 or more");
  const Matrix x = runtime.Materialize(ToSparse(data));
  const absl::StatusOr<double> least = runtime.GetScalar(Min(x));
  if (!least.ok()) return least.status();
  if (!(*least >= 0)) return absl::InvalidArgumentError("the matrix has a negative cell, or a NaN");
  Matrix w = weir::RandomUniform(x.rows(), rank, {.seed = 1, .low = 0.5});
  Matrix h = weir::RandomUniform(x.cols(), rank, {.seed = 2, .low = 0.5});
  std::vector<double> divergences;
  Progress progress("divergence");
  for (int i = 0; i < absl::GetFlag(FLAGS_iterations); ++i) {
    w = runtime.Materialize(Updated(x, w, h));
    h = runtime.Materialize(Updated(Transpose(x), h, w));
    const absl::StatusOr<double> divergence = runtime.GetScalar(Divergence(x, w, h));
    if (!divergence.ok()) return divergence.status();
    divergences.push_back(*divergence);
    progress.Note(i + 1, *divergence);
  }
  return Report{{"divergence", divergences}};
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) {
  return examples::Main(argc, argv, "Factors a non-negative matrix.", examples::Factor,
                        examples::SampleGraph);
}
