// Factors a matrix as U V', by alternating least squares with a ridge penalty. Every cell counts,
// a sparse matrix's zeros too. The formulas are a textbook's, and U V' is never built.

#include "absl/flags/flag.h"
#include "examples/cli.h"

ABSL_FLAG(int, rank, 4, "The number of factors, from 1 to 4096");
ABSL_FLAG(int, iterations, 20, "The number of updates");
ABSL_FLAG(double, penalty, 0.01, "The weight of the factors' squares in the loss");

namespace examples {
namespace {

using weir::Matrix;

// The best u, for x close to u v': X V (V'V + penalty I)^-1.
Matrix BestFactor(const Matrix& x, const Matrix& v, double penalty) {
  return MatMul(MatMul(x, v), Inverse(MatMul(Transpose(v), v) + penalty * weir::Eye(v.cols())));
}

// The squares of X - U V' are those of X, less 2 tr(X'U V'), plus tr(V U'U V').
Matrix Loss(const Matrix& x, const Matrix& u, const Matrix& v, double penalty) {
  const Matrix shared = Sum(Diag(MatMul(Transpose(x), MatMul(u, Transpose(v)))));
  const Matrix fitted = Sum(Diag(MatMul(MatMul(v, Transpose(u)), MatMul(u, Transpose(v)))));
  return SumOfSquares(x) - 2 * shared + fitted + penalty * (SumOfSquares(u) + SumOfSquares(v));
}

absl::StatusOr<Report> Factor(weir::Runtime& runtime, const Matrix& x) {
  const int rank = absl::GetFlag(FLAGS_rank);
  const double penalty = absl::GetFlag(FLAGS_penalty);
  if (rank < 1 || rank > 4096) return absl::InvalidArgumentError("--rank must be from 1 to 4096");
  if (!(penalty >= 0)) return absl::InvalidArgumentError("--penalty must be 0 or more");
  if (absl::GetFlag(FLAGS_iterations) < 1)
    return absl::InvalidArgumentError("--iterations must be 1 or more");
  Matrix v = weir::RandomNormal(x.cols(), rank, {.seed = 1});
  std::vector<double> losses;
  Progress progress("loss");
  for (int i = 0; i < absl::GetFlag(FLAGS_iterations); ++i) {
    const Matrix u = runtime.Materialize(BestFactor(x, v, penalty));
    v = runtime.Materialize(BestFactor(Transpose(x), u, penalty));
    const absl::StatusOr<double> loss = runtime.GetScalar(Loss(x, u, v, penalty));
    if (!loss.ok()) return loss.status();
    losses.push_back(*loss);
    progress.Note(i + 1, *loss);
  }
  return Report{{"loss", losses}};
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) {
  return examples::Main(argc, argv, "Factors a matrix by alternating least squares.",
                        examples::Factor, examples::SampleGraph);
}
