// Cell-wise operators. The expected values at the edges are NumPy's.

#include <clocale>
#include <cmath>
#include <limits>

#include "tests/support/runtime_test.h"

namespace weir {
namespace {

using testing::ElementsAre;

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

class CellwiseTest : public RuntimeTest {};
WEIR_ON_EVERY_DEVICE(CellwiseTest);

using Unary = Matrix (*)(const Matrix&);
using Real = long double;

const std::pair<Unary, Real (*)(Real)> kFunctions[] = {
    {Abs, fabsl},
    {Sqrt, sqrtl},
    {Exp, expl},
    {Log, logl},
    {Log1p, log1pl},
    {Floor, floorl},
    {Ceil, ceill},
    {Sin, sinl},
    {Cos, cosl},
    {Tan, tanl},
    {Asin, asinl},
    {Acos, acosl},
    {Atan, atanl},
    {Sinh, sinhl},
    {Cosh, coshl},
    {Tanh, tanhl},
    {Sigmoid, [](Real x) { return 1 / (1 + expl(-x)); }}};

TEST_P(CellwiseTest, FunctionsMatchLongDouble) {
  const std::vector<double> points = {-kInf, -20, -1,  -0.375, -0.0, 0,   0x1p-30,
                                      0.5,   1,   2.5, 30,     kInf, kNan};
  for (DType dtype : kFloatTypes) {
    const Matrix x = MatrixFrom({points}, dtype);
    std::vector<Matrix> rows;
    std::vector<double> expected;
    for (const auto& [function, exact] : kFunctions) {
      rows.push_back(function(x));
      for (double point : points) expected.push_back(static_cast<double>(exact(point)));
    }
    EXPECT_TRUE(Near(Cells(RBind(rows)), expected, dtype == DType::kFloat ? 5e-7 : 1e-15));
  }
}

TEST_P(CellwiseTest, FunctionsAreRightUpToTheEndsOfTheRange) {
  for (const auto& [dtype, points] :
       {std::pair(DType::kFloat, std::vector{88.5, 89.25, -89.25, 0x1p127, 0x1p70, 0x1p-140}),
        {DType::kDouble, {709.5, 710.25, -710.25, 0x1p1023, 0x1p600, 0x1p-1050}}}) {
    const bool is_float = dtype == DType::kFloat;
    for (const auto& [function, exact] : kFunctions) {
      std::vector<double> expected;
      for (const double point : points) {
        expected.push_back(is_float ? static_cast<float>(exact(point))
                                    : static_cast<double>(exact(point)));
      }
      EXPECT_TRUE(
          Near(Cells(function(MatrixFrom({points}, dtype))), expected, is_float ? 5e-7 : 1e-15));
    }
  }
}

TEST_P(CellwiseTest, ACellsBitsDependOnNeitherItsNeighboursNorItsPlace) {
  constexpr int64_t kCount = 1001;
  for (const DType dtype : kFloatTypes) {
    const Matrix x = runtime()->Materialize(100 * FromHost(RandomHost(kCount, 1, 1, dtype)));
    const Matrix mixed = runtime()->Materialize(
        CBind({Uniformly(kCount, 1, 1e30, dtype), x, Uniformly(kCount, 1, kNan, dtype)}));
    for (const auto& [function, exact] : kFunctions) {
      const Matrix results = runtime()->Materialize(function(mixed));
      EXPECT_TRUE(Near(Cells(Slice(results, {0, kCount}, {1, 2})), Cells(function(x))));
      for (int64_t row = 0; row < 30; row += 3) {
        const Matrix few = runtime()->Materialize(Slice(x, {row, row + 3}));
        EXPECT_TRUE(Near(Cells(Slice(results, {row, row + 3}, {1, 2})), Cells(function(few))));
      }
    }
  }
}

TEST_P(CellwiseTest, RoundingSignAndReluAtTheEdges) {
  for (DType dtype : kFloatTypes) {
    const Matrix x = MatrixFrom({{-2.5, -0.5, 0, 0.5, 1.5, 2.5, kNan}}, dtype);
    EXPECT_TRUE(Near(Cells(Round(x)), {-2, 0, 0, 0, 2, 2, kNan}));
    EXPECT_TRUE(Near(Cells(Sign(x)), {-1, -1, 0, 1, 1, 1, kNan}));
    EXPECT_TRUE(Near(Cells(Relu(x)), {0, 0, 0, 0.5, 1.5, 2.5, kNan}));
    EXPECT_TRUE(Near(Cells(IsNan(x)), {0, 0, 0, 0, 0, 0, 1}));
    EXPECT_TRUE(Near(Cells(Not(x)), {0, 0, 1, 0, 0, 0, 0}));
    EXPECT_TRUE(Near(Cells(Sigmoid(MatrixFrom({{-1000, 1000}}, dtype))), {0, 1}));
  }
}

TEST_P(CellwiseTest, ModAndFloorDivideFollowTheDivisor) {
  for (DType dtype : kFloatTypes) {
    const Matrix a = MatrixFrom({{7, -7, 7, -7, 6, 1, 0, -1, 1, kInf}}, dtype);
    const Matrix b = MatrixFrom({{3, 3, -3, -3, -3, 0, 0, kInf, kInf, 2}}, dtype);
    EXPECT_TRUE(Near(Cells(Mod(a, b)), {1, 2, -2, -1, 0, kNan, kNan, kInf, 1, kNan}));
    EXPECT_TRUE(Near(Cells(FloorDivide(a, b)), {2, -3, -3, 2, -2, kInf, kNan, -1, 0, kNan}));
    EXPECT_TRUE(std::signbit(Cells(Mod(a, b))[4]));
    EXPECT_EQ(Scalar(FloorDivide(Uniformly(1, 1, 1, dtype), 0.1)), 9);
  }
}

TEST_P(CellwiseTest, PowerAtTheEdges) {
  for (DType dtype : kFloatTypes) {
    const Matrix a = MatrixFrom({{2, -2, -2, 0, kNan, 1, 0}}, dtype);
    const Matrix b = MatrixFrom({{10, 3, 0.5, 0, 0, kNan, -1}}, dtype);
    EXPECT_TRUE(Near(Cells(Pow(a, b)), {1024, -8, kNan, 1, 1, 1, kInf}, 1e-6));
    EXPECT_TRUE(Near(Cells(Pow(a, 2)), {4, 4, 4, 0, kNan, 1, 0}));
    EXPECT_TRUE(Near(Cells(Pow(4, b)), {1048576, 64, 2, 1, 1, kNan, 0.25}, 1e-6));
  }
}

TEST_P(CellwiseTest, ComparisonsAndLogicTreatNanAsNumPyDoes) {
  const Matrix a = MatrixFrom({{0, 1, 2, kNan, 1}});
  const Matrix b = MatrixFrom({{1, 1, 0, 1, kNan}});
  EXPECT_THAT(Cells(a < b), ElementsAre(1, 0, 0, 0, 0));
  EXPECT_THAT(Cells(a <= b), ElementsAre(1, 1, 0, 0, 0));
  EXPECT_THAT(Cells(a > b), ElementsAre(0, 0, 1, 0, 0));
  EXPECT_THAT(Cells(a >= b), ElementsAre(0, 1, 1, 0, 0));
  EXPECT_THAT(Cells(Equal(a, b)), ElementsAre(0, 1, 0, 0, 0));
  EXPECT_THAT(Cells(NotEqual(a, b)), ElementsAre(1, 0, 1, 1, 1));
  EXPECT_THAT(Cells(And(a, b)), ElementsAre(0, 1, 0, 1, 1));
  EXPECT_THAT(Cells(Or(a, 0)), ElementsAre(0, 1, 1, 1, 1));
  EXPECT_TRUE(Near(Cells(Minimum(a, b)), {0, 1, 0, kNan, kNan}));
  EXPECT_TRUE(Near(Cells(Maximum(a, b)), {1, 1, 2, kNan, kNan}));
  EXPECT_THAT(Cells(Where(IsNan(a), -1, a)), ElementsAre(0, 1, 2, -1, 1));
}

TEST_P(CellwiseTest, Int64KeepsAllItsBitsAndCastsSaturate) {
  constexpr int64_t kOdd = (int64_t{1} << 60) + 1;
  const Matrix ids = FromHost(HostMatrix::Dense<int64_t>(1, 2, {kOdd, kOdd - 1}));
  EXPECT_THAT(Cells(Equal(ids, kOdd)), ElementsAre(1, 0));
  EXPECT_THAT(Get(Maximum(ids, 0))->values<int64_t>(), ElementsAre(kOdd, kOdd - 1));
  EXPECT_THAT(Cells(Where(Equal(ids, kOdd), 0.5, 2)), ElementsAre(0.5, 2));
  EXPECT_THAT(Cells(Where(MatrixFrom({{1e-300, 0}}), Fill(1, 1, 3, DType::kFloat), 4)),
              ElementsAre(3, 4));
  for (DType dtype : kFloatTypes) {
    const Matrix x = MatrixFrom({{-1.9, 1.9, 1e30, -kInf, kNan}}, dtype);
    EXPECT_THAT(Get(Cast(x, DType::kInt64))->values<int64_t>(),
                ElementsAre(-1, 1, INT64_MAX, INT64_MIN, 0));
  }
  EXPECT_EQ(Scalar(Cast(Uniformly(1, 1, 0.1), DType::kFloat)), 0.1F);
}

TEST_P(CellwiseTest, FusingNeverContractsOrSimplifies) {
  for (DType dtype : kFloatTypes) {
    const HostMatrix a = RandomHost(50, 41, 1, dtype);
    const HostMatrix b = RandomHost(50, 41, 2, dtype);
    EXPECT_THAT(Cells(FromHost(a) * FromHost(b) - FromHost(a) * FromHost(b)), testing::Each(0));
    EXPECT_TRUE(Near(Cells(0 * MatrixFrom({{1, kNan, kInf}}, dtype)), {0, kNan, kNan}));
  }
}

TEST_P(CellwiseTest, ScalarsReachTheKernelBitForBitInAnyLocale) {
  // Where the machine has no such locale this changes nothing, and the rest still holds.
  const locale_t commas = newlocale(LC_ALL_MASK, "de_DE.UTF-8", nullptr);
  const locale_t before = uselocale(commas);
  const TestRuntime unfused(GetParam(), {.fusion = false});
  for (DType dtype : kFloatTypes) {
    const Matrix x = MatrixFrom({{1, -3, 0}}, dtype);
    const double subnormal = dtype == DType::kFloat ? 0x1p-140 : 0x1p-1070;
    for (const double scalar : {1.0 / 7, -0.0, kInf, kNan, subnormal}) {
      const Matrix formula = Where(x, x * scalar * 2 / 2, scalar);
      const HostMatrix fused = *Get(formula);
      EXPECT_TRUE(BitEqual(fused, *unfused.Get(formula))) << scalar;
      const double rounded = dtype == DType::kFloat ? static_cast<float>(scalar) : scalar;
      EXPECT_TRUE(Near({fused.at(0, 0), fused.at(0, 2)}, {rounded, rounded}));
      EXPECT_EQ(std::signbit(fused.at(0, 2)), std::signbit(scalar));
    }
  }
  uselocale(before);
  if (commas != nullptr) freelocale(commas);
}

TEST_P(CellwiseTest, EmptyMatricesStayEmpty) {
  for (const auto [rows, cols] : {std::array{0, 0}, {0, 5}, {5, 0}}) {
    const Matrix x = Uniformly(rows, cols, 1);
    std::vector<Matrix> results = {Where(x, x, 1), Cast(x, DType::kInt64),
                                   x + Uniformly(rows, 1, 1), x * Uniformly(1, cols, 1),
                                   Softmax(x)};
    for (const auto& [function, exact] : kFunctions) results.push_back(function(x));
    for (auto binary : {Pow, Mod, FloorDivide, Minimum, Maximum, Equal, Less, And, Or}) {
      results.push_back(binary(x, x));
    }
    for (const Matrix& result : results) EXPECT_THAT(Cells(result), testing::IsEmpty()) << result;
  }
}

}  // namespace
}  // namespace weir
