// 8 folds and 16 penalties on 2M x 256 doubles, as plain code in one Submit.

#include <cblas.h>
#include <lapack.h>

#include <cmath>

#include "bench/harness.h"
#include "examples/ridge.h"

namespace bench {
namespace {

constexpr int64_t kRows = 2 << 20;
constexpr int kCols = 256;
constexpr int kFolds = 8;
constexpr int kLambdas = 16;

double Lambda(int index) { return std::pow(10.0, index / 4.0 - 2); }

// Every held-out error, by lambda and then fold, from each fold's own X'X, X'y and y'y on the host.
std::vector<double> ExpectedErrors(const weir::HostMatrix& x, const weir::HostMatrix& y) {
  constexpr int kFoldRows = kRows / kFolds;
  constexpr size_t kSquare = size_t{kCols} * kCols;
  std::vector grams(kFolds, std::vector<double>(kSquare));
  std::vector moments(kFolds, std::vector<double>(kCols));
  std::vector<double> squares;
  for (int64_t fold = 0; fold < kFolds; ++fold) {
    const double* rows = &x.values<double>()[fold * kFoldRows * kCols];
    const double* targets = &y.values<double>()[fold * kFoldRows];
    cblas_dsyrk(CblasColMajor, CblasLower, CblasNoTrans, kCols, kFoldRows, 1, rows, kCols, 0,
                grams[fold].data(), kCols);
    cblas_dgemv(CblasColMajor, CblasNoTrans, kCols, kFoldRows, 1, rows, kCols, targets, 1, 0,
                moments[fold].data(), 1);
    squares.push_back(cblas_ddot(kFoldRows, targets, 1, targets, 1));
  }
  std::vector<double> errors;
  for (int i = 0; i < kLambdas * kFolds; ++i) {
    const int held_out = i % kFolds;
    std::vector<double> a(kSquare);
    std::vector<double> beta(kCols);
    for (int fold = 0; fold < kFolds; ++fold) {
      if (fold == held_out) continue;
      cblas_daxpy(kSquare, 1, grams[fold].data(), 1, a.data(), 1);
      cblas_daxpy(kCols, 1, moments[fold].data(), 1, beta.data(), 1);
    }
    for (size_t j = 0; j < kCols; ++j) a[j * kCols + j] += Lambda(i / kFolds);
    const int one = 1;
    int info = 0;
    LAPACK_dposv("L", &kCols, &one, a.data(), &kCols, beta.data(), &kCols, &info);
    std::vector<double> residual = moments[held_out];
    cblas_dsymv(CblasColMajor, CblasLower, kCols, 1, grams[held_out].data(), kCols, beta.data(), 1,
                -2, residual.data(), 1);
    errors.push_back(squares[held_out] + cblas_ddot(kCols, beta.data(), 1, residual.data(), 1));
  }
  return errors;
}

void RidgeCv(benchmark::State& state) {
  const auto runtime = CudaRuntime();
  const weir::HostMatrix host_x = Random(kRows, kCols, weir::DType::kDouble, 1);
  const weir::HostMatrix host_y = Random(kRows, 1, weir::DType::kDouble, 2);
  const weir::Matrix x = Resident(*runtime, FromHost(host_x));
  const weir::Matrix y = Resident(*runtime, FromHost(host_y));
  std::vector<weir::HostMatrix> answers;
  Measure(state, {OnWeir(*runtime, [&] {
            std::vector<weir::Matrix> errors;
            for (int lambda = 0; lambda < kLambdas; ++lambda) {
              for (int fold = 0; fold < kFolds; ++fold) {
                errors.push_back(examples::HeldOutError(x, y, kFolds, fold, Lambda(lambda)));
              }
            }
            answers = Must(WhenAll(runtime->Submit(errors)).Get());
          })});
  const std::vector<double> expected = ExpectedErrors(host_x, host_y);
  for (size_t i = 0; i < expected.size(); ++i) {
    CheckNear(answers[i].at(0, 0), expected[i], 1e-11 * expected[i]);
  }
}

const bool kRegistered = Register("ridge_cv", 9, RidgeCv);

}  // namespace
}  // namespace bench
