// No step overflows, underflows or rounds early where the true answer fits.

#include "tests/support/runtime_test.h"

#include <cmath>
#include <functional>
#include <limits>
#include <numbers>
#include <numeric>

namespace weir {
namespace {

using Reduction = std::function<Matrix(const Matrix&, Axis)>;

Matrix Deviation(const Matrix& x, Axis axis) { return StandardDeviation(x, axis); }
Matrix Spread(const Matrix& x, Axis axis) { return Variance(x, axis); }

std::vector<double> Repeated(const std::vector<double>& cells, int times) {
  std::vector<double> all;
  while (times-- > 0) all.insert(all.end(), cells.begin(), cells.end());
  return all;
}

class RangesTest : public RuntimeTest {
 protected:
  // As a row and as a column; dense, sparse, bound, and in panels.
  void ExpectEverywhere(const Reduction& reduce, const std::vector<double>& cells, DType dtype,
                        double expected, double tolerance) {
    const auto n = std::ssize(cells);
    const Matrix column = FromHost(HostOf(n, 1, cells, dtype));
    const Matrix row = FromHost(HostOf(1, n, cells, dtype));
    const Matrix stacked = RBind({Slice(column, {0, n / 3}), Slice(column, {n / 3, n})});
    const Matrix joined = CBind({Slice(row, {0, 1}, {0, n / 2}), Slice(row, {0, 1}, {n / 2, n})});
    const auto expect = [&](const TestRuntime& where, const Matrix& result) {
      const double actual = where.Scalar(result);
      EXPECT_TRUE(actual == expected ||
                  std::abs(actual - expected) <= tolerance * std::abs(expected))
          << actual << " is not " << expected << " in\n"
          << Lineage(result);
    };
    for (const Matrix& x : {column, ToSparse(column), stacked})
      expect(runtime(), reduce(x, Axis::kAll));
    for (const Matrix& x : {row, ToSparse(row), joined})
      expect(runtime(), reduce(x, Axis::kEachRow));
    const Matrix pair = CBind({column, column});
    expect(runtime(), Max(reduce(FromHost(*Get(pair)), Axis::kEachCol)));
    if (n >= 1000)
      expect(TestRuntime(GetParam(), {.device_memory = column.shape().bytes() / 2 + 2048}),
             reduce(column, Axis::kAll));
  }
};
WEIR_ON_EVERY_DEVICE(RangesTest);

TEST_P(RangesTest, AProductIsRightThoughSomeOfItsFactorsOverflow) {
  std::vector<double> counting(1000);
  std::iota(counting.begin(), counting.end(), 0);
  for (const DType dtype : kFloatTypes) ExpectEverywhere(Product, counting, dtype, 0, 0);
  ExpectEverywhere(Product, Repeated({0x1p100, 0x1p-100}, 64), DType::kFloat, 1, 0);
  std::vector<double> up_and_down = Repeated({0x1p900}, 700);
  up_and_down.resize(1400, 0x1p-900);
  up_and_down.push_back(-3);
  ExpectEverywhere(Product, up_and_down, DType::kDouble, -3, 0);
  ExpectEverywhere(Product, Repeated({1e300}, 4), DType::kDouble, HUGE_VAL, 0);
}

TEST_P(RangesTest, AStandardDeviationIsRightThoughItsSquareIsOutOfRange) {
  const double unit = std::sqrt(1.25);
  for (const auto& [dtype, scale] : {std::pair{DType::kFloat, 1e20},
                                     {DType::kFloat, 1e-23},
                                     {DType::kDouble, 4e307},
                                     {DType::kDouble, 1e160},
                                     {DType::kDouble, 1e-170},
                                     {DType::kDouble, 0x1p-1040}}) {
    ExpectEverywhere(Deviation, Repeated({scale, 2 * scale, 3 * scale, 4 * scale}, 300), dtype,
                     unit * scale, dtype == DType::kFloat ? 1e-6 : 1e-9);
  }
  ExpectEverywhere(Deviation, {1.5e308, -1.5e308, 1.5e308, -1.5e308}, DType::kDouble, 1.5e308,
                   1e-15);
  ExpectEverywhere(Deviation, {1e-320, 0, 1, 4e300}, DType::kDouble, std::numbers::sqrt3 * 1e300,
                   1e-15);
}

TEST_P(RangesTest, AVarianceIsRightThoughItsSumOfSquaresOverflows) {
  ExpectEverywhere(Spread, Repeated({1e154, -1e154}, 600), DType::kDouble, 1e308, 1e-13);
  ExpectEverywhere(Spread, Repeated({12345.678}, 1001), DType::kFloat, 0, 0);
  ExpectEverywhere(Spread, Repeated({1e308}, 1001), DType::kDouble, 0, 0);
}

TEST_P(RangesTest, ASumOrAMeanIsRightThoughAPartOfItOverflows) {
  ExpectEverywhere(Mean, Repeated({1e308, 1.5e308}, 600), DType::kDouble, 1.25e308, 1e-13);
  ExpectEverywhere(Mean, Repeated({3e38}, 1200), DType::kFloat, 3e38, 1e-7);
  std::vector<double> there_and_back = Repeated({0x1p1023}, 601);
  there_and_back.resize(1201, -0x1p1023);
  ExpectEverywhere(Sum, there_and_back, DType::kDouble, 0x1p1023, 0);
  ExpectEverywhere(Sum, {1e308, 1e308, 1, 2}, DType::kDouble, HUGE_VAL, 0);
  ExpectEverywhere(Mean, Repeated({0x1p-1074, 0x3p-1074}, 4), DType::kDouble, 0x1p-1073, 0);
}

TEST_P(RangesTest, ASumOfSquaresIsRightThoughEachSquareUnderflows) {
  ExpectEverywhere(SumOfSquares, Repeated({0x1p-76}, 4096), DType::kFloat, 0x1p-140, 0);
  ExpectEverywhere(SumOfSquares, Repeated({0x1p-540}, 4096), DType::kDouble, 0x1p-1068, 0);
}

TEST_P(RangesTest, ASigmoidReachesTheSmallestNumbers) {
  EXPECT_NEAR(Scalar(Sigmoid(Uniformly(1, 1, -95, DType::kFloat))) / std::exp(-95.0), 1, 1e-3);
  EXPECT_NEAR(Scalar(Sigmoid(Uniformly(1, 1, -720))) / std::exp(-720.0), 1, 1e-9);
}

TEST_P(RangesTest, AnIntegerKeepsEveryDigitWhereverItIsPassed) {
  constexpr int64_t kOdd = 9007199254740993;
  constexpr int64_t kLargest = std::numeric_limits<int64_t>::max();
  const auto last = [&](const Matrix& m) { return Get(m)->values<int64_t>().back(); };
  const Matrix odd = Fill(1, 1, kOdd, DType::kInt64);
  EXPECT_EQ(last(odd), kOdd);
  EXPECT_EQ(last(Fill(2, 2, kLargest, DType::kInt64)), kLargest);
  EXPECT_EQ(last(Sequence(3, kOdd, 2, DType::kInt64)), kOdd + 4);
  EXPECT_EQ(last(Sequence(2, 0, kOdd, DType::kInt64)), kOdd);
  EXPECT_EQ(last(Sequence(3, kLargest - 2, 1, DType::kInt64)), kLargest);
  EXPECT_EQ(last(Where(Equal(odd, kOdd - 1), 0, kOdd)), kOdd);
  EXPECT_TRUE(Fails(Get(Sequence(4, kLargest - 2, 1, DType::kInt64)),
                    absl::StatusCode::kInvalidArgument, "cannot hold"));
  EXPECT_TRUE(Fails(runtime()->GetScalar(odd), absl::StatusCode::kOutOfRange, "9007199254740993"));
  // Just above half way between two floats, and exactly half way once it is a double.
  EXPECT_EQ(Scalar(Fill(1, 1, (int64_t{1} << 60) + (int64_t{1} << 36) + 1, DType::kFloat)),
            0x1p60 + 0x1p37);
}

TEST_P(RangesTest, ASequenceMayCrossTheWholeRange) {
  EXPECT_TRUE(Near(Cells(Sequence(3, -1.5e308, 1.5e308)), {-1.5e308, 0, 1.5e308}));
}

}  // namespace
}  // namespace weir
