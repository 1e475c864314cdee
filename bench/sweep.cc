// Each fused formula over many widths and both types, beside its own unfused plan.

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "bench/formulas.h"
#include "bench/harness.h"

namespace bench {
namespace {

using weir::DType;
using weir::Matrix;
using Formula = Matrix (*)(const Operands&);

constexpr int64_t kCells = int64_t{1} << 26;
constexpr int64_t kWidths[] = {1, 7, 33, 100, 1000, 5000, 100000};
constexpr int64_t kClasses = 8;

// The first few rows of y stand in for a side matrix.
Matrix Side(const Operands& in) { return Slice(in.y, {0, kClasses}); }

Matrix LayerNorm(const Operands& in) {
  constexpr weir::Axis kRow = weir::Axis::kEachRow;
  return (in.x - Mean(in.x, kRow)) / Sqrt(Variance(in.x, kRow) + 1e-5) * Transpose(in.v);
}

Matrix NearestCentre(const Operands& in) {
  constexpr weir::Axis kRow = weir::Axis::kEachRow;
  return Min(SumOfSquares(in.x, kRow) - 2 * MatMul(in.x, Transpose(Side(in))) +
                 Transpose(SumOfSquares(Side(in), kRow)),
             kRow);
}

Matrix MultinomialGradient(const Operands& in) {
  return MatMul(Transpose(in.x), Softmax(MatMul(in.x, Transpose(Side(in)))) - in.labels);
}

constexpr std::pair<const char*, Formula> kFormulas[] = {
    {"cell_map", CellMap},
    {"cell_sum", CellSum},
    {"cell_colsum", CellColSum},
    {"row_softmax", RowSoftmax},
    {"row_chain", RowChain},
    {"logreg_gradient", LogregGradient},
    {"layer_norm", LayerNorm},
    {"nearest_centre", NearestCentre},
    {"multinomial_gradient", MultinomialGradient}};

// A runtime with long resident vectors, which every shape is a view of.
class Plan {
 public:
  explicit Plan(bool fusion) : runtime_(CudaRuntime({.reuse = false, .fusion = fusion})) {
    for (uint64_t seed = 0; seed < 4; ++seed) {
      const Matrix cells = FromHost(Random(kCells, 1, DType::kFloat, seed));
      floats_.push_back(Resident(*runtime_, cells));
      doubles_.push_back(Resident(*runtime_, Cast(cells, DType::kDouble)));
    }
    // Asked for together, the kernels compile side by side.
    std::vector<weir::Future<weir::HostMatrix>> compiled;
    for (const auto& [name, formula] : kFormulas) {
      for (int64_t cols : kWidths) {
        for (DType dtype : {DType::kFloat, DType::kDouble}) {
          compiled.push_back(runtime_->Submit(formula(OperandsOf(16, cols, dtype))));
        }
      }
    }
    Must(WhenAll(std::move(compiled)).Get());
  }

  Operands OperandsOf(int64_t rows, int64_t cols, DType dtype) const {
    const auto view = [&](int index, int64_t height, int64_t width) {
      const Matrix& cells = (dtype == DType::kFloat ? floats_ : doubles_)[index];
      return Reshape(Slice(cells, {0, height * width}), height, width);
    };
    return {view(0, rows, cols), view(1, rows, cols), view(2, rows, cols),
            view(3, rows, 1),    view(2, rows, 1),    view(3, cols, 1)};
  }

  weir::Runtime& runtime() const { return *runtime_; }

 private:
  std::unique_ptr<weir::Runtime> runtime_;
  std::vector<Matrix> floats_, doubles_;
};

// Up to 64 rows from each end.
std::vector<double> Sample(weir::Runtime& runtime, const Matrix& result) {
  const int64_t count = std::min<int64_t>(result.rows(), 64);
  const weir::HostMatrix ends =
      Must(runtime
               .Submit(weir::RBind({Slice(result, {0, count}),
                                    Slice(result, {result.rows() - count, result.rows()})}))
               .Get());
  std::vector<double> cells(ends.shape().cells());
  for (int64_t i = 0; i < std::ssize(cells); ++i)
    cells[i] = ends.at(i / ends.cols(), i % ends.cols());
  return cells;
}

void Sweep(benchmark::State& state, Formula formula, int64_t cols, DType dtype) {
  // Never destroyed: CUDA may already have shut down when statics are.
  static const auto* const fused = new Plan(true);
  static const auto* const unfused = new Plan(false);
  const auto compute = [&](const Plan* plan) {
    return Resident(plan->runtime(), formula(plan->OperandsOf(kCells / cols / 4 * 4, cols, dtype)));
  };
  Measure(state,
          {{"weir_ms", [&] { compute(fused); }}, {"reference_ms", [&] { compute(unfused); }}});
  const std::vector<double> actual = Sample(fused->runtime(), compute(fused));
  const std::vector<double> expected = Sample(unfused->runtime(), compute(unfused));
  const double scale =
      std::abs(std::ranges::max(expected, {}, [](double x) { return std::abs(x); }));
  for (size_t i = 0; i < expected.size(); ++i) {
    CheckNear(actual[i], expected[i], scale * (dtype == DType::kFloat ? 2e-3 : 1e-10));
  }
}

const bool kRegistered = [] {
  for (const auto& [name, formula] : kFormulas) {
    for (DType dtype : {DType::kFloat, DType::kDouble}) {
      for (int64_t cols : kWidths) {
        Register(absl::StrCat("sweep/", name, "/", Name(dtype), "/", cols), 9,
                 [=](benchmark::State& state) { Sweep(state, formula, cols, dtype); });
      }
    }
  }
  return true;
}();

}  // namespace
}  // namespace bench
