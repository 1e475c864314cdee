// Whatever can be cut by rows runs, however its data compares with the budget.

#include "tests/support/runtime_test.h"

#include <functional>
#include <map>
#include "examples/ridge.h"

namespace weir {
namespace {

constexpr size_t kBudget = size_t{1} << 19;
constexpr int64_t kCols = 24;

using Formula = std::function<Matrix(const Matrix&)>;

Matrix Input(int64_t rows, int64_t cols, uint64_t seed) {
  return FromHost(RandomHost(rows, cols, seed));
}

// Of kCols doubles, which together take this share of the budget.
int64_t RowsFor(double share) {
  return static_cast<int64_t>(share * kBudget / (kCols * sizeof(double))) | 1;
}

Matrix Positions(int64_t count, int64_t limit) {
  return Cast(Mod(Sequence(count) * 7919, limit), DType::kInt64);
}

// Every operator that goes by rows. Those that `add` have bits of their own in each runtime.
struct Case {
  bool adds;
  Formula formula;
};

std::map<std::string, Case> Cases() {
  constexpr Axis kRows = Axis::kEachRow;
  const CellOperator cells(WEIR_CELL_BODY(return x + row - col;));
  const RowOperator rows(WEIR_ROW_BODY(return [=](int64_t j) { return x[j] * row; };));
  return {
      {"cell-wise",
       {false, [](const Matrix& x) { return Cast(x * x + Sequence(x.rows()), DType::kFloat); }}},
      {"user's cells", {false, [=](const Matrix& x) { return cells.Apply(x); }}},
      {"user's rows", {false, [=](const Matrix& x) { return rows.Apply(x, kCols); }}},
      {"user's sum",
       {true, [=](const Matrix& x) { return rows.Apply(x, 3, {.sum = Axis::kEachCol}); }}},
      {"softmax", {false, [](const Matrix& x) { return Softmax(x); }}},
      {"sum", {true, [](const Matrix& x) { return Sum(x); }}},
      {"column means", {true, [](const Matrix& x) { return x - Mean(x, Axis::kEachCol); }}},
      {"deviations", {true, [](const Matrix& x) { return StandardDeviation(x, Axis::kEachCol); }}},
      {"positions",
       {false, [](const Matrix& x) { return CBind({ArgMax(x), ArgMin(x, Axis::kEachCol)}); }}},
      {"X v", {false, [](const Matrix& x) { return MatMul(x, Input(kCols, 1, 2)); }}},
      {"X B", {true, [](const Matrix& x) { return MatMul(x, Input(kCols, 30, 2)); }}},
      {"v'X", {true, [](const Matrix& x) { return MatMul(Input(1, x.rows(), 2), x); }}},
      {"search", {true, [](const Matrix& x) { return MatMul(Input(1, kCols, 2), Transpose(x)); }}},
      {"X'X", {true, [](const Matrix& x) { return MatMul(Transpose(x), x); }}},
      {"X'f(Xv)",
       {true,
        [](const Matrix& x) { return MatMul(Transpose(x), Tanh(MatMul(x, Input(kCols, 1, 2)))); }}},
      {"rows", {false, [](const Matrix& x) { return Slice(x, {3, x.rows() - 2}); }}},
      {"a third of the rows", {false, [](const Matrix& x) { return Slice(x, {5, x.rows() / 3}); }}},
      {"columns", {false, [](const Matrix& x) { return Slice(x, {0, x.rows()}, {2, 20}); }}},
      {"reshape", {false, [](const Matrix& x) { return Reshape(x, x.rows() * 8, 3) + 1; }}},
      {"stack", {false, [](const Matrix& x) { return RBind({x, -x}); }}},
      {"side by side", {false, [](const Matrix& x) { return CBind({x, Sequence(x.rows())}); }}},
      {"patch",
       {false, [](const Matrix& x) { return ReplaceSlice(x, Input(x.rows() / 2, 3, 2), 9, 4); }}},
      {"mirror", {false, [](const Matrix& x) { return Reverse(x, kRows); }}},
      {"upside down", {false, [](const Matrix& x) { return x + Reverse(x, Axis::kEachCol); }}},
      {"sort", {false, [](const Matrix& x) { return Sort(x, kRows); }}},
      {"top values",
       {true,
        [](const Matrix& x) { return TopK(MatMul(x, Input(kCols, 50, 2)), 3, kRows).values; }}},
      {"top indices", {false, [](const Matrix& x) { return TopK(x, 20, kRows).indices; }}},
      {"running sums", {true, [](const Matrix& x) { return CumSum(x, kRows); }}},
      {"running maxima", {false, [](const Matrix& x) { return CumMax(x, kRows); }}},
      {"one row",
       {false,
        [](const Matrix& x) { return GatherRows(x, Fill(1, 1, x.rows() - 2, DType::kInt64)); }}},
      {"known rows",
       {false,
        [](const Matrix& x) {
          return GatherRows(x * 2,
                            FromHost(HostMatrix::Dense<int64_t>(1, 3, {x.rows() - 1, 0, 7})));
        }}},
      {"shuffle",
       {false, [](const Matrix& x) { return GatherRows(x, Positions(x.rows(), x.rows())); }}},
      {"lookups",
       {false,
        [](const Matrix& x) {
          return GatherRows(Slice(Input(9, kCols, 2), {1, 9}), Positions(x.rows(), 8));
        }}},
      {"one-hot", {false, [](const Matrix& x) { return OneHot(ArgMax(x, kRows), kCols); }}},
      {"uniform",
       {false, [](const Matrix& x) { return RandomUniform(x.rows(), kCols - 1, {.seed = 5}); }}},
      {"normal",
       {true, [](const Matrix& x) { return Sum(RandomNormal(x.rows(), kCols + 1, {.seed = 5})); }}},
  };
}

class BudgetsTest : public RuntimeTest {};
WEIR_ON_EVERY_DEVICE(BudgetsTest);

TEST_P(BudgetsTest, WhateverGoesByRowsRunsAtEveryRatioOfDataToBudget) {
  std::vector<double> shares = {0.2, 0.46, 0.6, 0.97, 4};
  if (GetParam() == TestDevice::kCpu)
    shares = {0.2, 0.3, 0.4, 0.44, 0.48, 0.51, 0.6, 0.75, 0.9, 0.99, 1.01, 1.5, 2.5, 4};
  const TestRuntime small(GetParam(), {.device_memory = kBudget});
  for (const double share : shares) {
    const Matrix x = Input(RowsFor(share), kCols, 1);
    for (const auto& [name, one] : Cases()) {
      SCOPED_TRACE(testing::Message() << name << " at " << share);
      const std::vector<double> expected = Cells(one.formula(x));
      const double tolerance = one.adds ? 1e-9 : 0;
      EXPECT_TRUE(Near(small.Cells(one.formula(x)), expected, tolerance));
      const Matrix held = small->Materialize(one.formula(small->Materialize(x)), {.reuse = false});
      EXPECT_TRUE(Near(small.Cells(held), expected, tolerance));
    }
  }
}

TEST_P(BudgetsTest, ItAlsoRunsBesidePinnedDataAndGivesTheSameBits) {
  const TestRuntime small(
      GetParam(), {.device_memory = kBudget, .memory_wait = absl::Seconds(1), .reuse = false});
  for (const auto& [pinned, share] :
       {std::pair{0.625, 0.5}, {0.625, 0.2}, {0.85, 0.12}, {0.85, 1.3}}) {
    const Matrix x = Input(RowsFor(share), kCols, 1);
    for (const auto& [name, one] : Cases()) {
      SCOPED_TRACE(testing::Message() << name << " at " << share << " beside " << pinned);
      const Matrix result = one.formula(x);
      const std::vector<double> expected = small.Cells(result);
      const auto lease = small->Pin({Input(RowsFor(pinned), kCols, 3)}).Get(kPatience);
      ASSERT_OK(lease);
      EXPECT_TRUE(Near(small.Cells(result), expected));
    }
  }
}

TEST_P(BudgetsTest, PinnedDataIsReadWhereItIs) {
  const TestRuntime small(GetParam(), {.device_memory = kBudget});
  const Matrix x = Uniformly(RowsFor(0.8), kCols, 1);
  const auto lease = small->Pin({x}).Get(kPatience);
  ASSERT_OK(lease);
  EXPECT_EQ(small.Scalar(Sum(x * 2)), 2 * x.shape().cells());
  EXPECT_LT(small->stats().uploaded_bytes, x.shape().bytes() * 1.1);
}

TEST_P(BudgetsTest, AStackCopiesAMisalignedOperandOnce) {
  const TestRuntime small(GetParam(), {.device_memory = 64 << 20});
  const Matrix x = Slice(Uniformly(1001, 1001, 1, DType::kFloat), {1, 1001});
  std::vector<Matrix> products(32);
  for (int i = 0; i < 32; ++i) products[i] = MatMul(Uniformly(1, 1000, i, DType::kFloat), x);
  const auto results = WhenAll(small->Submit(products)).Get(kPatience);
  ASSERT_OK(results);
  for (int i = 0; i < 32; ++i) EXPECT_THAT(CellsOf((*results)[i]), testing::Each(1000 * i));
}

TEST_P(BudgetsTest, ARowIsGatheredFromAResultThatIsHeldInPanels) {
  const TestRuntime small(GetParam(), {.device_memory = kBudget});
  const Matrix held =
      small->Materialize(Uniformly(RowsFor(0.73), kCols, 0) + Sequence(RowsFor(0.73)));
  EXPECT_THAT(small.Cells(GatherRows(held, Fill(1, 1, 1234, DType::kInt64))), testing::Each(1234));
}

TEST_P(BudgetsTest, ABadIndexIsNamedByItsPlaceInTheWhole) {
  const TestRuntime small(GetParam(), {.device_memory = kBudget});
  const int64_t rows = RowsFor(2);
  const Matrix indices = Sequence(rows, 1, 1, DType::kInt64);
  const std::string message =
      "index " + std::to_string(rows) + " at position " + std::to_string(rows - 1);
  EXPECT_TRUE(Fails(small.Get(GatherRows(Uniformly(rows, kCols, 1), indices)),
                    absl::StatusCode::kInvalidArgument, message));
}

TEST_P(BudgetsTest, ReshapesRowsThatAreEachALargeShareOfTheBudget) {
  for (const double share : {0.1, 0.2, 0.3}) {
    const auto width = static_cast<int64_t>(share * kBudget / sizeof(double)) | 1;
    const Matrix row = Input(1, width, 1);
    for (const Matrix& x : {MatMul(row, Input(width, 8, 2)),
                            Sum(Reshape(Input(12, width, 3), 4 * width, 3), Axis::kEachCol)}) {
      const TestRuntime small(GetParam(), {.device_memory = kBudget});
      const absl::StatusOr<HostMatrix> result = small.Get(x);
      const absl::StatusOr<HostMatrix> expected = runtime().Get(x);
      ASSERT_OK(result) << share;
      ASSERT_OK(expected);
      EXPECT_TRUE(Near(CellsOf(*result), CellsOf(*expected), 1e-10)) << share;
    }
  }
}

TEST_P(BudgetsTest, AProductWhoseSmallestSlabDoesNotFitIsRefusedForThatReason) {
  const Matrix product = MatMul(Input(17, 3, 1), Transpose(Input(4400, 3, 2)));
  for (size_t budget = 100000; budget < 300000; budget += 15000) {
    const TestRuntime small(GetParam(), {.device_memory = budget});
    const absl::Status status = small.Get(Min(product, Axis::kEachCol)).status();
    EXPECT_TRUE(status.ok() || absl::IsResourceExhausted(status)) << status;
    EXPECT_EQ(status.message().find("max_graph_nodes"), std::string_view::npos) << budget;
  }
}

TEST_P(BudgetsTest, CrossValidationRunsInAnyBudgetThatHoldsAFewRows) {
  const Matrix x = Input(15000, 15, 1);
  const Matrix y = Input(15000, 1, 2);
  const auto errors = [&](const TestRuntime& where) {
    std::vector<Matrix> all(10);
    for (int i = 0; i < 10; ++i) all[i] = examples::HeldOutError(x, y, 5, i % 5, i < 5 ? 1 : 2);
    const auto results = WhenAll(where->Submit(all)).Get(kPatience);
    EXPECT_OK(results);
    std::vector<double> cells;
    for (const HostMatrix& result : results.value_or(std::vector<HostMatrix>()))
      cells.push_back(result.at(0, 0));
    return cells;
  };
  const std::vector<double> expected = errors(runtime());
  for (size_t budget = 30000; budget < 3000000;
       budget += GetParam() == TestDevice::kCpu ? budget / 5 : 2 * budget)
    EXPECT_TRUE(Near(errors(TestRuntime(GetParam(), {.device_memory = budget})), expected, 1e-10))
        << budget;
  EXPECT_TRUE(Near(errors(TestRuntime(GetParam(), {.device_memory = 250000})), expected, 1e-10));
}

}  // namespace
}  // namespace weir
