// The 16-bit types, and Erf, Gelu and LogSumExp in every floating type.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <set>

#include "tests/types/exact.h"

namespace weir::exact {
namespace {

using testing::Each;
using testing::ElementsAre;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

class FloatingTest : public RuntimeTest {};
WEIR_ON_EVERY_DEVICE(FloatingTest);

Table Mapped(const Table& x, DType dtype, const std::function<Real(Real)>& f) {
  return Generate({x.rows, x.cols, dtype}, [&](int64_t i, int64_t j) { return f(x.at(i, j)); });
}

Real ExactGelu(Real x) {
  return x == -INFINITY ? 0 : x * std::erfc(-x / std::numbers::sqrt2_v<Real>) / 2;
}

TEST(HalfTest, TheLimitsAreThoseOfTheFormats) {
  const auto limits = []<typename T>(T) {
    using Limits = std::numeric_limits<T>;
    return std::vector<float>{Limits::denorm_min(), Limits::min(),    Limits::epsilon(),
                              Limits::max(),        Limits::lowest(), Limits::infinity()};
  };
  EXPECT_THAT(limits(Half()), ElementsAre(0x1p-24, 0x1p-14, 0x1p-10, 65504, -65504, INFINITY));
  EXPECT_THAT(limits(BFloat16()),
              ElementsAre(0x1p-133, 0x1p-126, 0x1p-7, 0x1.fep127, -0x1.fep127, INFINITY));
  EXPECT_EQ(Half(-0.0).bits(), 0x8000);
  EXPECT_EQ(HostMatrix::Dense(1, 2, std::vector{Half(1.5), Half(-2)}).ToString(),
            "1x2 half\n  1.5   -2");
}

TEST_P(FloatingTest, EveryValueWidensExactly) {
  for (const DType dtype : kSixteenBitTypes) {
    const Table x = EveryValue(dtype);
    for (const DType to : kAllTypes) {
      EXPECT_TRUE(
          Matches(Get(Cast(Input(x), to)), Mapped(x, to, [&](Real a) { return Converted(a, to); })))
          << Name(dtype) << " to " << Name(to);
    }
  }
}

TEST_P(FloatingTest, NumbersOnAndBesideEveryTieAreRoundedOnce) {
  for (const DType dtype : kSixteenBitTypes) {
    const Table values = EveryValue(dtype);
    for (const DType from : {DType::kFloat, DType::kDouble, DType::kInt64, DType::kInt32}) {
      const Table x = Generate({3, values.cols, from}, [&](int64_t side, int64_t i) {
        const Real value = values.data[i];
        if (!std::isfinite(value)) return Converted(value, from);
        const Real tie = value + std::copysign(Spacing(value, dtype) / 2, value);
        return Converted(tie + (side - 1) * (IsFloating(from) ? Spacing(tie, from) : 1), from);
      });
      EXPECT_TRUE(Matches(Get(Cast(Input(x), dtype)),
                          Mapped(x, dtype, [&](Real a) { return Converted(a, dtype); })))
          << Name(from) << " to " << Name(dtype);
    }
  }
}

TEST_P(FloatingTest, FunctionsOfEveryValueAreWithinOneRounding) {
  const std::pair<Matrix (*)(const Matrix&), Real (*)(Real)> functions[] = {
      {Gelu, ExactGelu}, {Erf, erfl}, {Exp, expl}, {Log, logl}, {Tanh, tanhl}, {Sqrt, sqrtl}};
  for (const DType dtype : kSixteenBitTypes) {
    const Table x = EveryValue(dtype);
    for (const auto& [build, f] : functions)
      EXPECT_TRUE(Matches(Get(build(Input(x))), Mapped(x, dtype, f), 0.51)) << build(Input(x));
  }
}

TEST_P(FloatingTest, GeluKeepsItsDigitsInTheNegativeTail) {
  for (const DType dtype : kFloatTypes) {
    const Real end = dtype == DType::kFloat ? -12.9 : -37.4;  // Beyond, the result is subnormal.
    Table x = Generate({1, 20000, dtype},
                       [&](int64_t, int64_t i) { return Converted(end + i / 409.0L, dtype); });
    std::ranges::copy(std::array<Real, 6>{INFINITY, -INFINITY, NAN, 1e30F, -1e30F, 1e-30F},
                      x.data.begin());
    EXPECT_TRUE(Matches(Get(Gelu(Input(x))), Mapped(x, dtype, ExactGelu), 12));
    EXPECT_TRUE(Matches(Get(Erf(Input(x))), Mapped(x, dtype, erfl), 3));
  }
}

TEST_P(FloatingTest, AFusedKernelRoundsAfterEachOperator) {
  EXPECT_THAT(Cells(Uniformly(3, 8, 2048, DType::kHalf) + 1 + 1), Each(2048));
  EXPECT_THAT(Cells(Uniformly(3, 8, 256, DType::kBFloat16) + 1 + 1), Each(256));
  EXPECT_THAT(Cells(Uniformly(3, 8, 300, DType::kHalf) * 300 / 300), Each(kInfinity));
  EXPECT_EQ(runtime()->stats().steps, 3);
}

TEST_P(FloatingTest, ANumberThatDoesNotFitIsNotRoundedFirst) {
  const Matrix x = MatrixFrom({{0, 0.5, 2048, kInfinity}}, DType::kHalf);
  EXPECT_THAT(Cells(Equal(x, 2049)), Each(0));
  EXPECT_THAT(Cells(x <= 1e5), ElementsAre(1, 1, 1, 0));
  EXPECT_THAT(Cells(1e-10 <= x), ElementsAre(0, 1, 1, 1));
  EXPECT_THAT(Cells(And(x, 1e-10)), ElementsAre(0, 1, 1, 1));
  EXPECT_THAT(Cells(x * 1e5), ElementsAre(0, 49984, kInfinity, kInfinity));
  EXPECT_THAT(Cells(x / 131072), ElementsAre(0, 0x1p-18, 0x1p-6, kInfinity));
  EXPECT_THAT(Cells(x * 0x1p-30), ElementsAre(0, 0, 0x1p-19, kInfinity));
  EXPECT_EQ((x * 1e5).dtype(), DType::kHalf);
  EXPECT_THAT(Cells(Equal(Uniformly(1, 2, 0.1, DType::kHalf), 0.1)), Each(1));
  EXPECT_THAT(Cells(Uniformly(1, 2, 0x1p24, DType::kBFloat16) < (1 << 24) + 1), Each(1));
}

TEST_P(FloatingTest, SumsNeitherStallNorOverflowOnTheWay) {
  const Matrix ones = Uniformly(70001, 8, 1, DType::kHalf);
  EXPECT_THAT(Cells(Sum(Slice(ones, {0, 5000}), Axis::kEachCol)), Each(5000));
  EXPECT_EQ(Scalar(Sum(ones)), kInfinity);
  EXPECT_EQ(Scalar(Sum(Cast(ones, DType::kFloat))), 560008);
  EXPECT_EQ(Scalar(Mean(ones * 60000)), 60000);
  EXPECT_EQ(Scalar(StandardDeviation(MatrixFrom({{-60000, 60000}}, DType::kHalf))), 60000);
  EXPECT_THAT(Cells(Softmax(ones, Axis::kEachCol)), Each(Converted(1 / 70001.0L, DType::kHalf)));
  EXPECT_EQ(Scalar(LogSumExp(ones)), Converted(1 + std::log(560008.0L), DType::kHalf));
  EXPECT_THAT(Cells(CumSum(MatrixFrom({{60000, 60000, -60000}}, DType::kHalf))),
              ElementsAre(60000, kInfinity, 60000));
}

TEST_P(FloatingTest, ARowOperatorOnHalvesIsOneStep) {
  const Matrix x = Uniformly(40, 384, 2, DType::kHalf);
  for (int steps = 0; const Matrix& result :
                      {Softmax(x), LogSumExp(x + 1, Axis::kEachRow), x - Mean(x, Axis::kEachRow)}) {
    EXPECT_OK(Get(result));
    EXPECT_EQ(runtime()->stats().steps, ++steps) << runtime()->Explain(result);
  }
}

TEST_P(FloatingTest, LogSumExpTakesAnyCells) {
  for (const DType dtype : kAllFloatingTypes) {
    const Matrix x = MatrixFrom({{1024, -1024},
                                 {-1024, -kInfinity},
                                 {-kInfinity, -kInfinity},
                                 {kInfinity, 1},
                                 {NAN, kInfinity}},
                                dtype);
    EXPECT_TRUE(
        Near(Cells(LogSumExp(x, Axis::kEachRow)), {1024, -1024, -kInfinity, kInfinity, NAN}));
    EXPECT_THAT(Cells(LogSumExp(Fill(2, 0, 1, dtype), Axis::kEachRow)),
                ElementsAre(-kInfinity, -kInfinity));
    EXPECT_EQ(LogSumExp(Fill(0, 3, 1, dtype), Axis::kEachRow).shape(), (Shape{0, 1, dtype}));
  }
  EXPECT_NEAR(Scalar(LogSumExp(ToSparse(Eye(2)))), std::log(2 + 2 * std::exp(1)), 1e-15);
}

TEST_P(FloatingTest, RandomCellsStayInsideTheirInterval) {
  for (const DType dtype : kSixteenBitTypes) {
    const std::vector<double> unit = Cells(RandomUniform(1, 40000, {.seed = 1, .dtype = dtype}));
    EXPECT_GE(std::ranges::min(unit), 0);
    EXPECT_EQ(std::ranges::max(unit), 1 - Spacing(0.5, dtype));
    const auto gap = static_cast<double>(Spacing(1, dtype));
    const std::vector<double> few = Cells(RandomUniform(1, 999, {1, dtype, -1 - 2.5 * gap, -1}));
    EXPECT_THAT(std::set(few.begin(), few.end()), ElementsAre(-1 - 2 * gap, -1 - gap));
    const Matrix normal = RandomNormal(200, 200, {1, dtype, 3, 2});
    EXPECT_EQ(normal.dtype(), dtype);
    EXPECT_NEAR(Scalar(Mean(normal)), 3, 0.05);
    EXPECT_NEAR(Scalar(StandardDeviation(normal)), 2, 0.05);
  }
  EXPECT_FALSE(RandomUniform(1, 1, {.dtype = DType::kHalf, .high = 1e5}).status().ok());
}

TEST_P(FloatingTest, AUsersBodySeesFloats) {
  const CellOperator cell(WEIR_CELL_BODY(return x * side[0] / scalar[0];));
  const RowOperator row(
      WEIR_ROW_BODY(const T total = each.Sum([=](int64_t j) { return x[j] * x[j]; });
                    return [=](int64_t j) { return x[j] * x[j] / total; };));
  for (const DType dtype : kSixteenBitTypes) {
    const Matrix x = Uniformly(3, 4, 1024, dtype);
    EXPECT_TRUE(
        Matches(Get(cell.Apply(x, {{x}, {131072}})), {x.shape(), std::vector<Real>(12, 8)}));
    EXPECT_TRUE(Matches(Get(row.Apply(x, 4)), {x.shape(), std::vector<Real>(12, 0.25)}));
    EXPECT_TRUE(Fails(cell.Apply(x, {{Fill(3, 4, 1, DType::kFloat)}, {1}}).status(),
                      absl::StatusCode::kInvalidArgument, "the cell types differ"));
  }
}

TEST_P(FloatingTest, SparseMatricesMeetSmallCellsThroughCasts) {
  const Matrix s = ToSparse(MatrixFrom({{0, 2, 0}, {3, 0, 1e-10}}, DType::kFloat));
  const Matrix h = MatrixFrom({{1, 2, 3}, {4, 5, 0}}, DType::kHalf);
  EXPECT_THAT(Cells(s * Cast(h + 1, DType::kFloat) >= 6), ElementsAre(0, 1, 0, 1, 0, 0));
  EXPECT_THAT(Cells(Cast(s, DType::kHalf)), ElementsAre(0, 2, 0, 3, 0, 0));
  EXPECT_THAT(Cells(Where(s, 7, h)), ElementsAre(1, 7, 3, 7, 5, 7));
  const Matrix both = And(Cast(h, DType::kUint8), s);
  EXPECT_TRUE(both.is_sparse());
  EXPECT_THAT(Cells(both), ElementsAre(0, 1, 0, 1, 0, 0));
  EXPECT_THAT(Cells(GatherRows(s, Fill(1, 1, 0, DType::kInt32))), ElementsAre(0, 2, 0));
  EXPECT_EQ(Scalar(NonZeros(h)), 5);
}

TEST(FloatingRulesTest, SolversAndSparseFormatsNameTheCast) {
  for (const DType dtype : kSixteenBitTypes) {
    const Matrix a = Eye(3, dtype);
    for (const Matrix& refused :
         {Solve(a, a), SolveTriangular(a, a), Cholesky(a), LeastSquares(a, a),
          SymmetricEigen(a).values, Svd(a).u, ToSparse(a)}) {
      EXPECT_TRUE(
          Fails(refused.status(), absl::StatusCode::kInvalidArgument,
                std::string(Name(dtype)) + " is not taken; use Cast to get float or double"));
    }
  }
}

}  // namespace
}  // namespace weir::exact
