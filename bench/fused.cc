// The cell and row workloads.

#include <cmath>

#include "bench/formulas.h"
#include "bench/harness.h"

namespace bench {
namespace {

using weir::DType;
using weir::HostMatrix;

constexpr int64_t kSide = 16384;
constexpr int kRepetitions = 101;

double Logistic(double x) { return 1 / (1 + std::exp(-x)); }

// Times `formula`, and gives its value. A large result stays on the device while it is timed.
HostMatrix Time(benchmark::State& state, weir::Runtime& runtime, const Operands& operands,
                weir::Matrix (*formula)(const Operands&)) {
  Measure(state, {OnWeir(runtime, [&] { Resident(runtime, formula(operands)); })});
  return Must(runtime.Submit(formula(operands)).Get());
}

struct Squares {
  explicit Squares(int count) {
    for (weir::Matrix* operand : {&operands.x, &operands.y, &operands.z}) {
      if (std::ssize(host) == count) break;
      *operand = Resident(
          *runtime, FromHost(host.emplace_back(Random(kSide, kSide, DType::kFloat, host.size()))));
    }
  }
  double at(int matrix, int64_t cell) const { return host[matrix].values<float>()[cell]; }

  std::unique_ptr<weir::Runtime> runtime = CudaRuntime();
  std::vector<HostMatrix> host;
  Operands operands;
};

void TimeCellMap(benchmark::State& state) {
  const Squares in(3);
  const HostMatrix result = Time(state, *in.runtime, in.operands, CellMap);
  for (int64_t i = kSide * kSide - 1; i >= 0; i -= 997) {
    CheckNear(result.values<float>()[i], Logistic(in.at(0, i) * in.at(1, i) + 0.5) * in.at(2, i),
              2e-7);
  }
}

void TimeCellSum(benchmark::State& state) {
  const Squares in(3);
  const HostMatrix result = Time(state, *in.runtime, in.operands, CellSum);
  const std::vector<double> expected = ParallelSum(kSide * kSide, [&](int64_t begin, int64_t end) {
    double sum = 0;
    for (int64_t i = begin; i < end; ++i) sum += in.at(0, i) * in.at(1, i) * in.at(2, i);
    return std::vector{sum};
  });
  CheckNear(result.at(0, 0), expected[0], 1e-3);
}

void TimeCellColSum(benchmark::State& state) {
  const Squares in(2);
  const HostMatrix result = Time(state, *in.runtime, in.operands, CellColSum);
  const std::vector<double> expected = ParallelSum(kSide * kSide, [&](int64_t begin, int64_t end) {
    std::vector<double> sums(kSide);
    for (int64_t i = begin; i < end; ++i) sums[i % kSide] += std::pow(in.at(0, i) - in.at(1, i), 2);
    return sums;
  });
  for (int64_t col = 0; col < kSide; ++col) CheckNear(result.at(0, col), expected[col], 1e-3);
}

void TimeRowSoftmax(benchmark::State& state) {
  const auto runtime = CudaRuntime();
  const HostMatrix x = Random(262144, 1024, DType::kFloat, 1);
  const HostMatrix result = Time(state, *runtime, {Resident(*runtime, FromHost(x))}, RowSoftmax);
  for (int64_t row = x.rows() - 1; row >= 0; row -= 499) {
    double total = 0;
    for (int64_t col = 0; col < x.cols(); ++col) total += std::exp(2 * x.at(row, col));
    for (int64_t col = 0; col < x.cols(); ++col) {
      CheckNear(result.at(row, col), std::exp(2 * x.at(row, col)) / total, 1e-9);
    }
  }
}

// X' f(Xv, w), where `weight` is f.
void TimeGradient(benchmark::State& state, weir::Matrix (*formula)(const Operands&),
                  double (*weight)(double product, double w)) {
  const auto runtime = CudaRuntime();
  const HostMatrix x = Random(2 << 20, 256, DType::kDouble, 1);
  const HostMatrix w = Random(x.rows(), 1, DType::kDouble, 2);
  const HostMatrix v = Random(x.cols(), 1, DType::kDouble, 3);
  const HostMatrix result = Time(state, *runtime,
                                 {.x = Resident(*runtime, FromHost(x)),
                                  .w = Resident(*runtime, FromHost(w)),
                                  .labels = Resident(*runtime, FromHost(w) > 0),
                                  .v = Resident(*runtime, FromHost(v))},
                                 formula);
  const std::vector<double> expected = ParallelSum(x.rows(), [&](int64_t begin, int64_t end) {
    std::vector<double> sums(x.cols());
    for (int64_t row = begin; row < end; ++row) {
      const double* cells = &x.values<double>()[row * x.cols()];
      double product = 0;
      for (int64_t col = 0; col < x.cols(); ++col) product += cells[col] * v.values<double>()[col];
      const double factor = weight(product, w.at(row, 0));
      for (int64_t col = 0; col < x.cols(); ++col) sums[col] += factor * cells[col];
    }
    return sums;
  });
  for (int64_t col = 0; col < x.cols(); ++col) CheckNear(result.at(col, 0), expected[col], 1e-8);
}

void TimeRowChain(benchmark::State& state) {
  TimeGradient(state, RowChain, [](double product, double w) { return w * product; });
}

void TimeLogregGradient(benchmark::State& state) {
  TimeGradient(state, LogregGradient,
               [](double product, double w) { return Logistic(product) - (w > 0 ? 1 : 0); });
}

const bool kRegistered = Register("cell_map", kRepetitions, TimeCellMap) &&
                         Register("cell_sum", kRepetitions, TimeCellSum) &&
                         Register("cell_colsum", kRepetitions, TimeCellColSum) &&
                         Register("row_softmax", kRepetitions, TimeRowSoftmax) &&
                         Register("row_chain", kRepetitions, TimeRowChain) &&
                         Register("logreg_gradient", kRepetitions, TimeLogregGradient);

}  // namespace
}  // namespace bench
