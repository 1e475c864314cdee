#include "examples/training.h"

#include <cmath>
#include <set>

#include "absl/flags/flag.h"
#include "examples/classifiers.h"

ABSL_FLAG(double, penalty, 1e-3, "The weight of half the squared coefficients; above 0");
ABSL_FLAG(int, iterations, 10000, "The most steps");
ABSL_FLAG(double, tolerance, 1e-8, "Stop once no cell of the gradient is this large");

namespace examples {

using weir::Axis;
using weir::Matrix;

absl::StatusOr<Labelled> SplitClasses(weir::Runtime& runtime, const Matrix& data) {
  constexpr size_t kMostClasses = 1000;
  const absl::StatusOr<Regression> split = SplitTarget(ToDense(data));
  if (!split.ok()) return split.status();
  if (absl::Status finite = CheckFinite(runtime, data); !finite.ok()) return finite;
  const absl::StatusOr<weir::HostMatrix> labels = runtime.Submit(split->y).Get();
  if (!labels.ok()) return labels.status();
  const std::set<double> distinct(labels->values<double>().begin(), labels->values<double>().end());
  if (distinct.size() < 2 || distinct.size() > kMostClasses)
    return absl::InvalidArgumentError("the last column must have from 2 to 1000 distinct values");
  const std::vector<double> classes(distinct.begin(), distinct.end());

  const Matrix deviation = StandardDeviation(split->x, Axis::kEachCol);
  const Matrix standard =
      Where(deviation > 0, (split->x - Mean(split->x, Axis::kEachCol)) / deviation, 0);
  return Labelled{runtime.Materialize(weir::CBind({standard, weir::Fill(data.rows(), 1, 1)})),
                  runtime.Materialize(Equal(split->y, FromHost(weir::HostMatrix::Dense(
                                                          1, std::ssize(classes), classes)))),
                  classes};
}

absl::StatusOr<Report> Train(weir::Runtime& runtime, const Labelled& data, const Matrix& y,
                             double curvature,
                             Matrix (*gradient)(const Matrix&, const Matrix&, const Matrix&)) {
  const double penalty = absl::GetFlag(FLAGS_penalty);
  if (!(penalty > 0) || std::isinf(penalty))
    return absl::InvalidArgumentError("--penalty must be finite, and above 0");
  if (absl::GetFlag(FLAGS_iterations) < 1)
    return absl::InvalidArgumentError("--iterations must be 1 or more");
  const Matrix& x = data.x;
  const absl::StatusOr<double> spread =
      runtime.GetScalar(Max(SymmetricEigen(MatMul(Transpose(x), x) / x.rows()).values));
  if (!spread.ok()) return spread.status();

  Descent descent(weir::Fill(x.cols(), y.cols(), 0), curvature * *spread, penalty);
  Progress progress("largest gradient");
  int64_t steps = 0;
  absl::StatusOr<double> largest;
  do {
    descent.Step(runtime, gradient(x, y, descent.ahead));
    largest = runtime.GetScalar(Max(Abs(descent.gradient)));
    if (!largest.ok()) return largest.status();
    progress.Note(++steps, *largest);
  } while (steps < absl::GetFlag(FLAGS_iterations) && *largest >= absl::GetFlag(FLAGS_tolerance));

  const Matrix is_right =
      Equal(ArgMax(MatMul(x, descent.weights), Axis::kEachRow), ArgMax(data.y, Axis::kEachRow));
  const auto answers =
      WhenAll(runtime.Submit({Mean(Cast(is_right, x.dtype())), Transpose(descent.weights)})).Get();
  if (!answers.ok()) return answers.status();
  return Report{{"classes", data.classes},
                {"steps", steps},
                {"largest_gradient", *largest},
                {"accuracy", (*answers)[0].at(0, 0)},
                {"weights", CellsOf((*answers)[1])}};
}

}  // namespace examples
