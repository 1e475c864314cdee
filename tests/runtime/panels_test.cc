// Matrices that are larger than the budget.

#include <cmath>

#include "absl/flags/flag.h"
#include "tests/support/random_graph.h"
#include "tests/support/runtime_test.h"

ABSL_FLAG(int, panel_seeds, 60, "How many random graphs to split");

namespace weir {
namespace {

using absl::StatusCode;

constexpr int64_t kRows = 4001;
constexpr int64_t kCols = 32;
constexpr size_t kBytes = kRows * kCols * sizeof(double);

class PanelsTest : public RuntimeTest {
 protected:
  static RuntimeOptions Quarter() { return {.device_memory = kBytes / 4}; }

  const HostMatrix cells_ = RandomHost(kRows, kCols, 1);
  const Matrix x_ = FromHost(cells_);
};
WEIR_ON_EVERY_DEVICE(PanelsTest);

TEST_P(PanelsTest, TheLogisticGradientReadsAMatrixFourTimesTheBudgetOnce) {
  const HostMatrix v = RandomHost(kCols, 1, 2);
  const HostMatrix y = RandomHost(kRows, 1, 3);
  std::vector<double> expected(kCols);
  for (int64_t row = 0; row < kRows; ++row) {
    double product = 0;
    for (int64_t col = 0; col < kCols; ++col) product += cells_.at(row, col) * v.at(col, 0);
    for (int64_t col = 0; col < kCols; ++col) {
      expected[col] += cells_.at(row, col) * (1 / (1 + std::exp(-product)) - y.at(row, 0));
    }
  }
  const TestRuntime small(GetParam(), Quarter());
  const Matrix gradient = MatMul(Transpose(x_), Sigmoid(MatMul(x_, FromHost(v))) - FromHost(y));
  EXPECT_TRUE(Near(small.Cells(gradient), expected, 1e-11));
  EXPECT_LT(small->stats().uploaded_bytes, kBytes * 1.1);
}

TEST_P(PanelsTest, SplitStepsGiveWhatWholeOnesDo) {
  const Matrix w = FromHost(RandomHost(kCols, 20, 2));
  const RowOperator rows(WEIR_ROW_BODY(return [=](int64_t j) { return x[j] * row; };));
  const CellOperator cells(WEIR_CELL_BODY(return x + row - col;));
  const Matrix holes = Where(x_ > 0.9999, std::nan(""), x_);
  std::vector<Matrix> results = {MatMul(Transpose(x_), x_),
                                 MatMul(x_, w),
                                 Softmax(x_ * 2),
                                 Cast(x_, DType::kFloat),
                                 Slice(x_, {100, 3000}, {3, 5}),
                                 Slice(x_ + 1, {7, 9}),
                                 RBind({Slice(x_, {5, 2000}), -x_}),
                                 CBind({x_, Sequence(kRows)}),
                                 x_ - Mean(x_, Axis::kEachCol),
                                 cells.Apply(x_),
                                 rows.Apply(x_, 3),
                                 rows.Apply(x_, 3, {.sum = Axis::kEachCol}),
                                 Product(1 + x_ / 100, Axis::kEachCol)};
  for (Axis axis : {Axis::kAll, Axis::kEachRow, Axis::kEachCol}) {
    results.insert(results.end(),
                   {Sum(x_, axis), Variance(x_ + 1e6, axis, Estimator::kSample), Min(holes, axis),
                    ArgMax(holes, axis), ArgMin(Round(x_ * 50), axis)});
  }
  const TestRuntime small(GetParam(), Quarter());
  for (const Matrix& result : results) {
    EXPECT_TRUE(Near(small.Cells(result), Cells(result), 1e-10)) << result;
  }
  EXPECT_EQ(small.Scalar(Variance(x_ * 0 + 0.1)), 0);
}

TEST_P(PanelsTest, AMaterialisedMatrixMayBeLargerThanTheBudget) {
  const TestRuntime small(GetParam(), Quarter());
  Matrix held = small->Materialize(x_);
  for (int i = 0; i < 3; ++i) held = small->Materialize(held * 2);
  EXPECT_OK(small->Ready(held).Get(kPatience));
  EXPECT_TRUE(BitEqual(*small.Get(held / 8), cells_));
}

TEST_P(PanelsTest, HeldValuesThatFitOnlyOneAtATimeCanBeCombined) {
  const TestRuntime small(GetParam(), {.device_memory = kBytes * 3 / 2});
  const std::vector<Matrix> held =
      small->Materialize({Fill(kRows, kCols, 2), Fill(kRows, kCols, 3)});
  EXPECT_EQ(small.Scalar(Sum(held[0] * held[1])), 6 * kRows * kCols);
}

TEST_P(PanelsTest, ResultsOfAboutHalfTheBudgetAndBindsOfManyColumns) {
  const TestRuntime small(GetParam(), {.device_memory = 100000});
  for (const int64_t rows : {5460, 5470, 6249, 6250, 6251}) {
    EXPECT_TRUE(Near(small.Cells(Uniformly(rows, 1, 1) + Uniformly(rows, 1, 2)),
                     std::vector<double>(rows, 3)));
  }
  std::vector<Matrix> columns(20);
  for (size_t i = 0; i < columns.size(); ++i) columns[i] = Uniformly(1250, 1, i);
  EXPECT_EQ(small.Scalar(Sum(CBind(columns))), 1250 * 190);

  // Each of these panels is mostly padding.
  const TestRuntime tiny(GetParam(), {.device_memory = 4096});
  EXPECT_THAT(tiny.Cells(MatMul(Uniformly(200, 32, 1), Uniformly(32, 1, 1))), testing::Each(32));
}

TEST_P(PanelsTest, AStepThatCannotBeSplitSaysSo) {
  const TestRuntime small(GetParam(), Quarter());
  for (const Matrix& result :
       {Sort(x_), Transpose(x_), CumSum(x_), Sum(Sort(x_, Axis::kEachCol), Axis::kEachRow),
        Reshape(x_, 1, kRows * kCols) + 1}) {
    EXPECT_TRUE(Fails(small.Get(result), StatusCode::kResourceExhausted, "bytes at once"))
        << result;
  }
}

TEST_P(PanelsTest, RandomGraphsAreRightOrRefused) {
  const int seeds = absl::GetFlag(FLAGS_panel_seeds) / (GetParam() == TestDevice::kChecked ? 1 : 6);
  int answered = 0;
  int64_t tight = 0;
  for (int seed = 0; seed < seeds && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    RandomGraph graph({300 + seed % 97, 8 + seed % 13, 2 + seed % 3, kFloatTypes[seed % 2], true},
                      seed);
    for (int64_t i = graph.Below(8); i > 0; --i) graph.Grow();
    const Term term = graph.Grow();
    const TestRuntime small(GetParam(),
                            {.device_memory = 12000 + 500UL * (seed % 50),
                             .reuse = seed % 3 > 0,
                             .rewrites = seed % 5 > 0,
                             .fusion = seed % 7 > 0},
                            seed);
    const absl::StatusOr<HostMatrix> result = small.Get(term.matrix);
    if (Fails(result, StatusCode::kResourceExhausted, "bytes at once")) continue;
    ASSERT_OK(result);
    EXPECT_TRUE(reference::Agrees(*result, *term.expected, tight));
    ++answered;
  }
  // The rest read a reshaped input, or multiply by a large matrix on the right.
  EXPECT_GE(answered, seeds * 2 / 3);
}

}  // namespace
}  // namespace weir
