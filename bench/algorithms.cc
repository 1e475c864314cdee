// The examples' logistic regression and k-means from start to finish, on 2M x 128 floats. The host
// repeats the last step, from the state before it.

#include <algorithm>
#include <cmath>

#include "bench/harness.h"
#include "examples/classifiers.h"
#include "examples/kmeans.h"

namespace bench {
namespace {

using weir::HostMatrix;
using weir::Matrix;

constexpr int64_t kRows = 2 << 20;
constexpr int64_t kCols = 128;

std::vector<double> RowOf(const HostMatrix& x, int64_t row) {
  const absl::Span<const float> cells = x.values<float>().subspan(row * kCols, kCols);
  return {cells.begin(), cells.end()};
}

void Logistic(benchmark::State& state) {
  constexpr int64_t kClasses = 10;
  constexpr double kPenalty = 1e-3;
  const auto runtime = CudaRuntime();
  const HostMatrix host_x = Random(kRows, kCols, weir::DType::kFloat, 1);
  const Matrix x = Resident(*runtime, FromHost(host_x));
  const Matrix truth = FromHost(Random(kCols, kClasses, weir::DType::kFloat, 2));
  const Matrix y = Resident(
      *runtime, OneHot(ArgMax(MatMul(x, truth), weir::Axis::kEachRow), kClasses, x.dtype()));
  std::vector<HostMatrix> answers;
  Measure(state, {OnWeir(*runtime, [&] {
            examples::Descent descent(weir::Fill(kCols, kClasses, 0, x.dtype()), /*curvature=*/0.05,
                                      kPenalty);
            Matrix last_point;
            for (int step = 0; step < 50; ++step) {
              last_point = descent.ahead;
              descent.Step(*runtime, examples::SoftmaxGradient(x, y, descent.ahead));
            }
            answers = Must(
                WhenAll(runtime->Submit({descent.weights, last_point, descent.gradient})).Get());
          })});

  const HostMatrix& w = answers[1];
  const HostMatrix labels = Must(runtime->Submit(y).Get());
  const std::vector<double> sums = ParallelSum(kRows, [&](int64_t begin, int64_t end) {
    std::vector<double> part(kCols * kClasses);
    for (int64_t i = begin; i < end; ++i) {
      const std::vector<double> row = RowOf(host_x, i);
      std::vector<double> odds = Times(row, w);
      double total = 0;
      for (double& cell : odds) total += cell = std::exp(cell);
      for (int64_t k = 0; k < kClasses; ++k) {
        const double error = odds[k] / total - labels.at(i, k);
        for (int64_t j = 0; j < kCols; ++j) part[k * kCols + j] += row[j] * error;
      }
    }
    return part;
  });
  const HostMatrix& gradient = answers[2];
  for (int64_t k = 0; k < kClasses; ++k) {
    for (int64_t j = 0; j < kCols; ++j)
      CheckNear(gradient.at(j, k), sums[k * kCols + j] / kRows + kPenalty * w.at(j, k), 1e-7);
  }
}

void KMeans(benchmark::State& state) {
  constexpr int64_t kCentres = 32;
  const auto runtime = CudaRuntime();
  const HostMatrix host_x = Random(kRows, kCols, weir::DType::kFloat, 1);
  const Matrix x = Resident(*runtime, FromHost(host_x));
  std::vector<HostMatrix> last_two;
  Measure(state, {OnWeir(*runtime, [&] {
            Matrix centres = Slice(x, {0, kCentres});
            Matrix before;
            for (int step = 0; step < 20; ++step)
              before =
                  std::exchange(centres, runtime->Materialize(examples::MovedCentres(x, centres)));
            last_two = Must(WhenAll(runtime->Submit({Transpose(before), centres})).Get());
          })});

  std::vector<double> sizes(kCentres);
  for (int64_t cell = 0; cell < kCols * kCentres; ++cell)
    sizes[cell % kCentres] += std::pow(last_two[0].values<float>()[cell], 2);
  const std::vector<double> sums = ParallelSum(kRows, [&](int64_t begin, int64_t end) {
    std::vector<double> part(kCentres * (kCols + 1));
    for (int64_t i = begin; i < end; ++i) {
      const std::vector<double> row = RowOf(host_x, i);
      std::vector<double> distances = Times(row, last_two[0]);
      for (int64_t k = 0; k < kCentres; ++k) distances[k] = sizes[k] - 2 * distances[k];
      double* const sum =
          &part[(std::ranges::min_element(distances) - distances.begin()) * (kCols + 1)];
      for (int64_t j = 0; j < kCols; ++j) sum[j] += row[j];
      ++sum[kCols];
    }
    return part;
  });
  // A few rows lie within rounding of two centres.
  for (int64_t k = 0; k < kCentres; ++k) {
    const double* const sum = &sums[k * (kCols + 1)];
    for (int64_t j = 0; j < kCols; ++j) CheckNear(last_two[1].at(k, j), sum[j] / sum[kCols], 5e-5);
  }
}

const bool kRegistered = Register("logistic", 7, Logistic) && Register("kmeans", 7, KMeans);

}  // namespace
}  // namespace bench
