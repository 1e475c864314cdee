// Every operator on sparse operands, against the same on their dense copies.

#include <random>

#include "absl/flags/flag.h"
#include "tests/support/runtime_test.h"

ABSL_FLAG(int, sparse_seeds, 42, "How many seeds to try on the CPU");

namespace weir {
namespace {

struct Operands {
  Matrix a, b;  // m x n, and either format.
  Matrix c;     // n x k, likewise.
  Matrix dense, column, row, left, right, indices;
};

struct Case {
  std::string text;
  Matrix result;
  bool stays_sparse;
};

#define SPARSE(...) \
  Case { #__VA_ARGS__, __VA_ARGS__, true }
#define DENSE(...) \
  Case { #__VA_ARGS__, __VA_ARGS__, false }

std::vector<Case> CasesFor(const Operands& operands) {
  const auto& [a, b, c, dense, column, row, left, right, indices] = operands;
  const int64_t m = a.rows();
  const int64_t n = a.cols();
  const Matrix outer = MatMul(left, Transpose(right));
  const DType other = a.dtype() == DType::kFloat ? DType::kDouble : DType::kFloat;
  const CellOperator shifted(WEIR_CELL_BODY(return x + side[0] + 1;));
  std::vector<Case> cases = {
      SPARSE(Sqrt(Abs(-a)) + Tanh(a) * Sign(a) + Relu(a) + Sin(a) + Floor(a) + Log1p(a * a) +
             IsNan(a)),
      SPARSE(Asin(a / 4) + Atan(a) + Sinh(a) + Tan(a / 4) + Round(a) + Ceil(a) + Pow(Abs(a), 1.5) +
             Mod(a, 2) + FloorDivide(a, 0.75)),
      SPARSE(a + b),
      SPARSE(a * b),
      SPARSE(Maximum(a, b) - Minimum(b, a)),
      SPARSE((a < b) + NotEqual(a, b) + Or(a, b) + And(a, dense)),
      SPARSE(a * dense),
      SPARSE(row * a / (Abs(column) + 1)),
      SPARSE(Where(a, dense, 0)),
      SPARSE(a > 0.5),
      SPARSE(a * Exp(outer / 64)),
      SPARSE(Cast(Cast(a, other), a.dtype())),
      SPARSE(Transpose(a)),
      SPARSE(Transpose(a + b)),
      SPARSE(Slice(a, {m / 3, m})),
      SPARSE(Slice(a, {0, m / 2}, {n / 4, n - n / 3})),
      SPARSE(GatherRows(a, indices)),
      SPARSE(RBind({a, dense, b})),
      SPARSE(CBind({b, a, a})),
      SPARSE(MatMul(a, c)),
      SPARSE(MatMul(Transpose(a), b)),
      SPARSE(MatMul(a, Transpose(b))),
      SPARSE(MatMul(Transpose(c), Transpose(a))),
      DENSE(ToDense(ToSparse(a - b))),
      DENSE(ToDense(ToSparse(dense, CellOrder::kColumnMajor), CellOrder::kColumnMajor) + a),
      DENSE(Exp(a) + Cos(b) + Sigmoid(a) + Not(a) + Equal(a, b) + (a + 1)),
      DENSE(dense - a),
      DENSE(Where(dense > 0, a, b)),
      DENSE(Sum(Exp(a) * dense, Axis::kEachRow)),
      DENSE(dense + Slice(a, {0, std::min<int64_t>(m, 1)})),
      DENSE(MatMul(a, right)),
      DENSE(MatMul(a, Transpose(row))),
      DENSE(MatMul(Transpose(a), left)),
      DENSE(MatMul(Transpose(column), a)),
      DENSE(MatMul(a, Slice(RBind({right, right}), {n / 2, n / 2 + n}))),
      DENSE(MatMul(dense, Transpose(a))),
      DENSE(MatMul(a * outer, right)),
      DENSE(MatMul(Abs(a) * row, Transpose(row))),
      DENSE(Sum(a * outer * b)),
      DENSE(NonZeros(a - b)),
      DENSE(Cast(a, DType::kInt64)),
      DENSE(Diag(a)),
      DENSE(CumSum(a, Axis::kEachCol)),
      DENSE(Sort(a, Axis::kEachRow)),
      DENSE(TopK(a, std::min<int64_t>(n, 2), Axis::kEachRow).values),
      DENSE(ReplaceSlice(a, Slice(b, {0, m / 2}), 0, 0)),
      DENSE(ToDense(Reshape(a, n, m))),
      DENSE(ToDense(Softmax(a))),
      DENSE(shifted.Apply(a, {.sides = {b}})),
      DENSE(Solve(
          MatMul(Transpose(c), c) + 100 * n * Eye(c.cols(), c.dtype()) + Eye(c.cols(), c.dtype()),
          Transpose(c))),
  };
  for (const Axis axis : {Axis::kAll, Axis::kEachRow, Axis::kEachCol}) {
    for (const auto reduce : {Sum, SumOfSquares, Mean, Min, Max, ArgMin, ArgMax})
      cases.push_back(DENSE(reduce(a, axis)));
    cases.insert(cases.end(), {DENSE(Product(Sign(a), axis)), DENSE(Variance(a, axis)),
                               DENSE(StandardDeviation(a, axis, Estimator::kSample))});
  }
  return cases;
}

// Small multiples of a quarter, so that sums are exact and ties are common. Some rows are full or
// empty.
HostMatrix RandomSparse(int64_t rows, int64_t cols, double density, DType dtype,
                        std::mt19937_64& random) {
  std::vector<int64_t> entry_rows;
  std::vector<int64_t> columns;
  std::vector<double> values;
  for (int64_t row = 0; row < rows; ++row) {
    const double own = density > 0 && density < 1 && random() % 8 == 0
                           ? static_cast<double>(random() % 2)
                           : density;
    for (int64_t col = 0; col < cols; ++col) {
      if (!std::bernoulli_distribution(own)(random)) continue;
      entry_rows.push_back(row);
      columns.push_back(col);
      values.push_back(static_cast<double>(static_cast<int>(random() % 17) - 8) / 4);
    }
  }
  if (dtype == DType::kDouble) return HostMatrix::Triplets(rows, cols, entry_rows, columns, values);
  return HostMatrix::Triplets(rows, cols, entry_rows, columns,
                              std::vector<float>(values.begin(), values.end()));
}

void RunSeed(TestDevice device, int seed) {
  constexpr std::array kDensities = {0.02, 0.3, 0.0, 1.0, 0.9, 0.002, 0.05};
  constexpr std::array<std::array<int64_t, 3>, 9> kSizes = {{{70, 300, 37},
                                                             {33, 17, 3},
                                                             {0, 5, 2},
                                                             {5, 0, 4},
                                                             {1, 90, 1},
                                                             {130, 1, 2},
                                                             {0, 0, 0},
                                                             {20, 24, 140},
                                                             {1, 1, 1}}};
  const auto [m, n, k] = kSizes[seed % kSizes.size()];
  const DType dtype = kFloatTypes[seed / 2 % 2];
  std::mt19937_64 random(seed);
  const auto copy = [&](const HostMatrix& cells) {
    return FromHost(HostOf(cells.rows(), cells.cols(), CellsOf(cells), dtype));
  };
  const auto full = [&](int64_t rows, int64_t cols) {
    return copy(RandomSparse(rows, cols, 1, dtype, random));
  };
  const double density = kDensities[seed % kDensities.size()];
  const HostMatrix a = RandomSparse(m, n, density, dtype, random);
  const HostMatrix b = RandomSparse(m, n, kDensities[random() % kDensities.size()], dtype, random);
  const HostMatrix c = RandomSparse(n, k, density, dtype, random);
  std::vector<double> picked(m == 0 ? 0 : 9);
  for (double& index : picked) index = static_cast<double>(random() % m);
  Operands operands = {
      FromHost(a), FromHost(b), FromHost(c),
      full(m, n),  full(m, 1),  full(1, n),
      full(m, k),  full(n, k),  FromHost(HostOf(std::ssize(picked), 1, picked, DType::kInt64))};
  const std::vector<Case> cases = CasesFor(operands);
  std::tie(operands.a, operands.b, operands.c) = std::tuple(copy(a), copy(b), copy(c));
  const std::vector<Case> references = CasesFor(operands);

  const TestRuntime runtime(device, {.reuse = seed % 2 == 0, .fusion = seed % 5 != 4}, seed);
  const TestRuntime plain(TestDevice::kCpu);
  std::vector<Future<HostMatrix>> futures;
  futures.reserve(cases.size());
  for (const Case& one : cases) futures.push_back(runtime->Submit(one.result));
  for (size_t i = 0; i < cases.size(); ++i) {
    SCOPED_TRACE(cases[i].text + ", case " + std::to_string(i));
    const absl::StatusOr<HostMatrix> result = futures[i].Get(kPatience);
    const absl::StatusOr<HostMatrix> expected = plain.Get(references[i].result);
    ASSERT_EQ(result.status().code(), expected.status().code()) << result.status();
    if (!result.ok()) continue;
    EXPECT_EQ(result->is_sparse(), cases[i].stays_sparse);
    ASSERT_EQ(std::tuple(result->rows(), result->cols(), result->dtype()),
              std::tuple(expected->rows(), expected->cols(), expected->dtype()));
    EXPECT_TRUE(Near(CellsOf(*result), CellsOf(*expected), dtype == DType::kFloat ? 1e-4 : 1e-12));
  }
}

class SparsePropertyTest : public RuntimeTest {};
WEIR_ON_EVERY_DEVICE(SparsePropertyTest);

TEST_P(SparsePropertyTest, EveryOperatorMatchesItsDenseResult) {
  const int seeds = absl::GetFlag(FLAGS_sparse_seeds) / (GetParam() == TestDevice::kCpu ? 1 : 4);
  for (int seed = 0; seed < seeds && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    RunSeed(GetParam(), seed);
  }
}

}  // namespace
}  // namespace weir
