#include <cmath>
#include <limits>

#include "tests/support/runtime_test.h"

namespace weir {
namespace {

using absl::StatusCode;
using testing::Each;
using testing::ElementsAre;

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr Axis kRows = Axis::kEachRow;
constexpr Axis kCols = Axis::kEachCol;

class ReductionTest : public RuntimeTest {};
WEIR_ON_EVERY_DEVICE(ReductionTest);

TEST_P(ReductionTest, EachReductionOnEachAxis) {
  for (DType dtype : kFloatTypes) {
    const Matrix x = MatrixFrom({{1, 4, 4}, {3, -2, -2}}, dtype);
    const auto all = [&](auto reduce) {
      return Cells(Cast(
          RBind({reduce(x, Axis::kAll), reduce(x, kRows), Transpose(reduce(x, kCols))}), dtype));
    };
    EXPECT_THAT(all(Sum), ElementsAre(8, 9, -1, 4, 2, 2));
    EXPECT_THAT(all(SumOfSquares), ElementsAre(50, 33, 17, 10, 20, 20));
    EXPECT_THAT(all(Product), ElementsAre(192, 16, 12, 3, -8, -8));
    EXPECT_THAT(all(Min), ElementsAre(-2, 1, -2, 1, -2, -2));
    EXPECT_THAT(all(Max), ElementsAre(4, 4, 3, 3, 4, 4));
    EXPECT_THAT(all(ArgMin), ElementsAre(4, 0, 1, 0, 1, 1));
    EXPECT_THAT(all(ArgMax), ElementsAre(1, 1, 0, 1, 0, 0));
    EXPECT_TRUE(Near(all(Mean), {4.0 / 3, 3, -1.0 / 3, 2, 1, 1}, 1e-7));
    EXPECT_TRUE(Near(all([](const Matrix& m, Axis axis) { return Variance(m, axis); }),
                     {59.0 / 9, 2, 50.0 / 9, 1, 9, 9}, 1e-7));
    EXPECT_TRUE(Near(Cells(StandardDeviation(x, kCols, Estimator::kSample)),
                     {std::sqrt(2), std::sqrt(18), std::sqrt(18)}, 1e-7));
  }
}

TEST_P(ReductionTest, SoftmaxDoesNotOverflow) {
  const Matrix x = MatrixFrom({{1000, 1000 + std::log(3)}, {-kInf, -1000}});
  EXPECT_TRUE(Near(Cells(Softmax(x)), {0.25, 0.75, 0, 1}, 1e-12));
  EXPECT_TRUE(Near(Cells(Softmax(x, kCols)), {1, 1, 0, 0}));
  EXPECT_TRUE(Near(Cells(Softmax(x, Axis::kAll)), {0.25, 0.75, 0, 0}, 1e-12));
}

TEST_P(ReductionTest, NanWinsWhereverItIs) {
  for (const bool fusion : {true, false}) {
    const TestRuntime runtime(GetParam(), {.fusion = fusion});
    for (const int64_t length : {1, 33, 100003}) {
      for (const int64_t where : {int64_t{0}, length / 2, length - 1}) {
        std::vector<double> cells = CellsOf(RandomHost(1, length, 1));
        cells[where] = cells[std::min(where + 7, length - 1)] = kNan;
        const DType dtype = kFloatTypes[where % 2];
        const Matrix row = FromHost(HostOf(1, length, cells, dtype));
        const Matrix rows = RBind({row, row}) * 2;
        for (const auto& [x, axis] :
             {std::pair{row * 2, Axis::kAll}, {rows, kRows}, {Transpose(rows), kCols}}) {
          EXPECT_THAT(runtime.Cells(RBind({Min(x, axis), Max(x, axis)})), Each(testing::IsNan()));
          EXPECT_THAT(runtime.Cells(RBind({ArgMax(x, axis), ArgMin(x, axis)})), Each(where));
        }
      }
    }
    const Matrix lowest = Uniformly(2, 33, -kInf, DType::kFloat) * 2;
    EXPECT_THAT(runtime.Cells(Max(lowest, kRows)), Each(-kInf));
    EXPECT_EQ(runtime.Scalar(ArgMax(lowest)), 0);
  }
}

TEST_P(ReductionTest, LongFloatSumsDoNotStall) {
  const Matrix ones = runtime()->Materialize(Fill(30000000, 2, 1, DType::kFloat));
  EXPECT_THAT(Cells(Sum(ones, kCols)), ElementsAre(3e7, 3e7));
  EXPECT_THAT(Cells(Sum(Reshape(ones, 2, 30000000), kRows)), ElementsAre(3e7, 3e7));
  EXPECT_EQ(Scalar(Sum(ones)), 6e7);
}

TEST_P(ReductionTest, VarianceSurvivesALargeMean) {
  const Matrix row = 1e9 + MatrixFrom({{1, 2, 3, 4, 5}});
  const Matrix rows = RBind({row, row});
  EXPECT_TRUE(Near(Cells(Variance(row, Axis::kAll, Estimator::kSample)), {2.5}, 1e-15));
  EXPECT_TRUE(Near(Cells(Variance(rows, kRows, Estimator::kSample)), {2.5, 2.5}, 1e-15));
  EXPECT_TRUE(Near(Cells(Variance(rows, kRows) * 5), {10, 10}, 1e-15));
  EXPECT_TRUE(Near(Cells(Variance(Transpose(rows), kCols, Estimator::kSample)), {2.5, 2.5}, 1e-15));
  for (Axis axis : {Axis::kAll, kRows, kCols}) {
    EXPECT_THAT(Cells(StandardDeviation(Uniformly(301, 77, 0.1), axis)), Each(0));
  }
  EXPECT_TRUE(std::isnan(Scalar(Variance(Uniformly(1, 1, 3), Axis::kAll, Estimator::kSample))));
}

TEST_P(ReductionTest, OfNoCells) {
  const Matrix none = Uniformly(5, 0, 1);
  EXPECT_THAT(Cells(Sum(none, kRows)), ElementsAre(0, 0, 0, 0, 0));
  EXPECT_THAT(Cells(Product(Transpose(none), kCols)), ElementsAre(1, 1, 1, 1, 1));
  EXPECT_EQ(Scalar(SumOfSquares(none)), 0);
  EXPECT_TRUE(std::isnan(Scalar(Mean(none))));
  EXPECT_TRUE(std::isnan(Scalar(StandardDeviation(none))));
  for (auto choose : {Min, Max, ArgMin, ArgMax}) {
    EXPECT_THAT(Cells(choose(none, kCols)), testing::IsEmpty());
    EXPECT_TRUE(Fails(Get(choose(none, kRows)), StatusCode::kInvalidArgument, "no cells"));
  }
}

TEST_P(ReductionTest, AScalarIsOneCall) {
  EXPECT_EQ(runtime()->GetScalar(Sum(Uniformly(3, 4, 2, DType::kFloat))).value_or(0), 24);
  EXPECT_TRUE(Fails(runtime()->GetScalar(Eye(2)), StatusCode::kInvalidArgument, "not 1x1"));
}

class HugeCudaTest : public testing::Test {
  void SetUp() override { NeedGpu(); }
};

TEST_F(HugeCudaTest, PositionsPassThirtyTwoBits) {
  constexpr int64_t kCount = (int64_t{1} << 32) + 5;
  const TestRuntime runtime(TestDevice::kCuda);
  if (runtime->devices()[0].budget_bytes < size_t{20} << 30) GTEST_SKIP() << "needs 20 GiB";
  const Matrix x = runtime->Materialize(
      Cast(Equal(Sequence(kCount, 0, 1, DType::kInt64), kCount - 1), DType::kFloat) * 3);
  EXPECT_EQ(runtime.Scalar(Sum(x)), 3);
  EXPECT_EQ(runtime.Scalar(ArgMax(x)), kCount - 1);
  EXPECT_THAT(runtime.Cells(ArgMax(Reshape(x, 3, kCount / 3), kRows)),
              ElementsAre(0, 0, kCount / 3 - 1));
  EXPECT_THAT(runtime.Cells(ArgMax(Reshape(x, kCount / 3, 3), kCols)),
              ElementsAre(0, 0, kCount / 3 - 1));
}

}  // namespace
}  // namespace weir
