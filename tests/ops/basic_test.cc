// Products, Solve, structure and arithmetic.

#include <cmath>
#include <limits>
#include <sstream>

#include "tests/support/runtime_test.h"

namespace weir {
namespace {

using absl::StatusCode;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

class BasicOpsTest : public RuntimeTest {};
WEIR_ON_EVERY_DEVICE(BasicOpsTest);

std::vector<double> PlainProduct(const HostMatrix& a, bool flip_a, const HostMatrix& b,
                                 bool flip_b) {
  std::vector<double> cells;
  for (int64_t i = 0; i < (flip_a ? a.cols() : a.rows()); ++i) {
    for (int64_t j = 0; j < (flip_b ? b.rows() : b.cols()); ++j) {
      double sum = 0;
      for (int64_t k = 0; k < (flip_a ? a.rows() : a.cols()); ++k) {
        sum += (flip_a ? a.at(k, i) : a.at(i, k)) * (flip_b ? b.at(j, k) : b.at(k, j));
      }
      cells.push_back(sum);
    }
  }
  return cells;
}

TEST_P(BasicOpsTest, ProductsFoldEveryTranspose) {
  for (DType dtype : kFloatTypes) {
    for (const auto [m, k, n] : {std::array{5, 7, 3}, {1, 33, 1}, {40, 1, 19}, {33, 65, 1}}) {
      for (int flips = 0; flips < 4; ++flips) {
        const bool flip_a = (flips & 1) != 0;
        const bool flip_b = (flips & 2) != 0;
        const HostMatrix a = RandomHost(flip_a ? k : m, flip_a ? m : k, 1, dtype);
        const HostMatrix b = RandomHost(flip_b ? n : k, flip_b ? k : n, 2, dtype);
        const Matrix product = MatMul(flip_a ? Transpose(FromHost(a)) : FromHost(a),
                                      flip_b ? Transpose(FromHost(b)) : FromHost(b));
        EXPECT_TRUE(Near(Cells(product), PlainProduct(a, flip_a, b, flip_b),
                         dtype == DType::kFloat ? 1e-5 : 1e-13))
            << product;
      }
    }
  }
  EXPECT_EQ(runtime().Steps("Transpose"), 0);
}

TEST_P(BasicOpsTest, FloatProductsKeepEveryBit) {
  const double value = 1 + 0x1p-20;
  const Matrix product = MatMul(Uniformly(512, 512, value, DType::kFloat), Eye(512, DType::kFloat));
  EXPECT_TRUE(Near(Cells(product), std::vector<double>(512UL * 512, value)));
}

TEST_P(BasicOpsTest, Tf32IsAnOptInWithAKeyOfItsOwn) {
  const double value = 1 + 0x1p-20;
  const Matrix x = Uniformly(512, 512, value, DType::kFloat);
  const Matrix eye = Eye(512, DType::kFloat);
  EXPECT_EQ(Cells(MatMul(x, eye, {.allow_tf32 = true}))[0],
            runtime()->devices()[0].compute_capability >= 80 ? 1 : value);
  EXPECT_EQ(Cells(MatMul(x, eye))[0], value);
}

TEST_P(BasicOpsTest, CellsMoveWhereTheyShould) {
  for (DType dtype : {DType::kFloat, DType::kDouble, DType::kInt64}) {
    const Matrix x = MatrixFrom({{1, 2, 3}, {4, 5, 6}, {7, 8, 9}}, dtype);
    EXPECT_THAT(Cells(Transpose(Slice(x, {0, 2}))), ElementsAre(1, 4, 2, 5, 3, 6));
    EXPECT_THAT(Cells(Slice(x, {1, 3})), ElementsAre(4, 5, 6, 7, 8, 9));
    EXPECT_THAT(Cells(Slice(x, {1, 3}, {1, 3})), ElementsAre(5, 6, 8, 9));
    EXPECT_THAT(Cells(Slice(Slice(x, {1, 3}), {1, 2}, {1, 3})), ElementsAre(8, 9));
    EXPECT_THAT(Cells(RBind({Slice(x, {2, 3}), Slice(x, {0, 1})})), ElementsAre(7, 8, 9, 1, 2, 3));
    EXPECT_THAT(Cells(CBind({Slice(x, {0, 3}, {2, 3}), Eye(3, dtype)})),
                ElementsAre(3, 1, 0, 0, 6, 0, 1, 0, 9, 0, 0, 1));
    EXPECT_THAT(Cells(Transpose(Reshape(Slice(x, {0, 2}), 3, 2))), ElementsAre(1, 3, 5, 2, 4, 6));
    EXPECT_THAT(Cells(Fill(1, 2, -7, dtype)), ElementsAre(-7, -7));
    EXPECT_THAT(Cells(Sequence(3, 10, -4, dtype)), ElementsAre(10, 6, 2));
  }
}

TEST_P(BasicOpsTest, TransposeCrossesTileEdges) {
  const HostMatrix x = RandomHost(67, 131, 3, DType::kFloat);
  std::vector<double> expected;
  for (int64_t col = 0; col < x.cols(); ++col) {
    for (int64_t row = 0; row < x.rows(); ++row) expected.push_back(x.at(row, col));
  }
  EXPECT_TRUE(Near(Cells(Transpose(FromHost(x))), expected));
}

TEST_P(BasicOpsTest, RowSlicesAreReadInPlace) {
  const Matrix x = MatrixFrom({{1, 2, 3}, {4, 5, 6}, {7, 8, 9}}, DType::kFloat);
  EXPECT_THAT(Cells(Slice(x, {1, 3}) + Slice(x, {0, 2})), ElementsAre(5, 7, 9, 11, 13, 15));
  EXPECT_EQ(runtime()->stats().steps, 1);
}

TEST_P(BasicOpsTest, RewritesSkipABindThatIsOnlySliced) {
  for (const bool rewrites : {true, false}) {
    const TestRuntime runtime(GetParam(), {.rewrites = rewrites});
    const Matrix bound = RBind({MatrixFrom({{1, 2}}), MatrixFrom({{3, 4}, {5, 6}})});
    EXPECT_THAT(runtime.Cells(Slice(bound, {2, 3})), ElementsAre(5, 6));
    EXPECT_EQ(runtime.Steps("RBind"), rewrites ? 0 : 1);
    EXPECT_THAT(runtime.Cells(Transpose(Transpose(Slice(bound, {0, 2})))), ElementsAre(1, 2, 3, 4));
    EXPECT_EQ(runtime.Steps("Transpose"), rewrites ? 0 : 2);
  }
}

TEST_P(BasicOpsTest, ArithmeticBroadcastsScalarsRowsAndColumns) {
  for (DType dtype : kFloatTypes) {
    const Matrix x = MatrixFrom({{1, 2, 3}, {4, 5, 6}}, dtype);
    const Matrix row = MatrixFrom({{10, 20, 30}}, dtype);
    const Matrix col = MatrixFrom({{2}, {4}}, dtype);
    EXPECT_THAT(Cells(x + row), ElementsAre(11, 22, 33, 14, 25, 36));
    EXPECT_THAT(Cells(x / col), ElementsAre(0.5, 1, 1.5, 1, 1.25, 1.5));
    EXPECT_THAT(Cells(row * col), ElementsAre(20, 40, 60, 40, 80, 120));
    EXPECT_THAT(Cells(1 - x * 2), ElementsAre(-1, -3, -5, -7, -9, -11));
    EXPECT_THAT(Cells(-x + Sum(x)), ElementsAre(20, 19, 18, 17, 16, 15));
  }
}

TEST_P(BasicOpsTest, ExpressionsThatLookAlikeAreKeptApart) {
  const Matrix a = MatrixFrom({{1, 2}});
  const Matrix p = a + MatrixFrom({{7, 4}});
  const Matrix q = a * MatrixFrom({{2, 1.5}});
  EXPECT_THAT(Cells(p / q - p), ElementsAre(-4, -4));
  EXPECT_THAT(Cells(p / q - q), ElementsAre(2, -1));
  constexpr double kInf = std::numeric_limits<double>::infinity();
  EXPECT_THAT(Cells(a / 0.0), Each(kInf));
  EXPECT_THAT(Cells(a / -0.0), Each(-kInf));
}

TEST_P(BasicOpsTest, EmptyMatricesGoThroughEveryOperator) {
  for (const auto [rows, cols] : {std::array{0, 0}, {0, 5}, {5, 0}}) {
    const Matrix x = Uniformly(rows, cols, 1);
    for (const Matrix& result : {x + x, 2 * x, Transpose(x), RBind({x, x}), CBind({x, x}),
                                 Slice(x, {0, rows / 2}, {0, cols / 2}), Fill(rows, cols, 1),
                                 Reshape(x, 0, 7), Eye(0), Sequence(0)}) {
      EXPECT_THAT(Cells(result), testing::IsEmpty()) << result;
    }
    EXPECT_EQ(Scalar(Sum(x)), 0);
  }
  EXPECT_TRUE(Near(Cells(MatMul(Uniformly(5, 0, 1), Uniformly(0, 4, 1))), std::vector<double>(20)));
  EXPECT_THAT(Cells(MatMul(Uniformly(0, 5, 1), Uniformly(5, 4, 1))), testing::IsEmpty());
  EXPECT_THAT(Cells(Solve(Uniformly(0, 0, 1), Uniformly(0, 5, 1))), testing::IsEmpty());
  EXPECT_THAT(Cells(Solve(Eye(5), Uniformly(5, 0, 1))), testing::IsEmpty());
  EXPECT_THAT(Cells(RBind({Uniformly(0, 2, 1), MatrixFrom({{1, 2}})})), ElementsAre(1, 2));
  EXPECT_TRUE(Fails(Get(Max(Uniformly(0, 5, 1))), StatusCode::kInvalidArgument, "no cells"));
}

TEST_P(BasicOpsTest, SolveRecoversAKnownAnswer) {
  for (DType dtype : kFloatTypes) {
    for (const auto [n, sides] : {std::array{1, 1}, {3, 2}, {70, 1}, {130, 9}}) {
      const HostMatrix a = RandomHost(n, n, 4, dtype);
      const HostMatrix x = RandomHost(n, sides, 5, dtype);
      const Matrix b = FromHost(HostOf(n, sides, PlainProduct(a, false, x, false), dtype));
      EXPECT_TRUE(
          Near(Cells(Solve(FromHost(a), b)), CellsOf(x), dtype == DType::kFloat ? 2e-3 : 1e-10));
    }
  }
}

TEST_P(BasicOpsTest, SolveTakesAMatrixThatIsOnlyBadlyScaled) {
  EXPECT_TRUE(
      Near(Cells(Solve(MatrixFrom({{2e-30, 1e-30}, {1e20, 3e20}}), MatrixFrom({{4e-30}, {7e20}}))),
           {1, 2}, 1e-14));
}

TEST_P(BasicOpsTest, ASingularSolveFailsWithItsDependentsAndIsNotCached) {
  const Matrix b = Uniformly(3, 1, 1);
  const Matrix x = Solve(MatrixFrom({{1, 2, 3}, {2, 4, 6}, {0, 0, 1}}), b);
  for (int attempt = 1; attempt <= 2; ++attempt) {
    auto futures = runtime()->Submit({x, Sum(x * 0), Sum(b)});
    EXPECT_TRUE(Fails(futures[0].Get(kPatience), StatusCode::kInvalidArgument, "pivot 2 of 3"));
    EXPECT_TRUE(Fails(futures[1].Get(kPatience), StatusCode::kInvalidArgument, "Solve"));
    EXPECT_OK(futures[2].Get(kPatience));
    EXPECT_EQ(runtime().Steps("Solve"), attempt);
  }
}

TEST_P(BasicOpsTest, APivotThatIsOnlyRoundingErrorIsSingular) {
  for (DType dtype : kFloatTypes) {
    const Matrix a = MatrixFrom({{1, 2, 3}, {4, 5, 6}, {7, 8, 9}}, dtype);
    EXPECT_TRUE(Fails(Get(Solve(a, Uniformly(3, 1, 1, dtype))), StatusCode::kInvalidArgument,
                      "pivot 3 of 3"));
  }
}

TEST_P(BasicOpsTest, SolveNeverTurnsNanIntoANumber) {
  for (const double bad : {std::nan(""), std::numeric_limits<double>::infinity()}) {
    const Matrix b = MatrixFrom({{1}, {1}});
    EXPECT_TRUE(
        Fails(Get(Solve(MatrixFrom({{1, 0}, {bad, 1}}), b)), StatusCode::kInvalidArgument, "NaN"));
    EXPECT_TRUE(Fails(Get(Solve(Eye(2), b * bad)), StatusCode::kInvalidArgument, "NaN"));
    EXPECT_TRUE(Fails(Get(Solve(Uniformly(300, 300, bad), Uniformly(300, 2, 1))),
                      StatusCode::kInvalidArgument, "NaN"));
  }
}

TEST_P(BasicOpsTest, ErrorsNameTheOperatorAndTheShapes) {
  const Matrix x = Uniformly(3, 4, 1);
  const auto refused = [&](const Matrix& matrix, std::string_view text) {
    EXPECT_TRUE(Fails(matrix.status(), StatusCode::kInvalidArgument, text));
    EXPECT_TRUE(Fails(Get(Sum(Transpose(matrix) + 1)), StatusCode::kInvalidArgument, text));
  };
  refused(MatMul(x, x), "MatMul(3x4 double, 3x4 double): the inner sizes differ");
  refused(x + Transpose(x), "Add(3x4 double, 4x3 double)");
  refused(x * Uniformly(3, 4, 1, DType::kFloat), "the cell types differ");
  refused(Exp(Uniformly(1, 1, 1, DType::kInt64)), "int64 is not taken; use Cast");
  refused(Solve(x, x), "must be square");
  refused(Slice(x, {2, 4}), "rows [2, 4)");
  refused(Slice(x, {0, 1}, {-1, 2}), "columns [-1, 2)");
  refused(RBind({x, Transpose(x)}), "the column counts differ");
  refused(CBind({}), "nothing to bind");
  refused(Reshape(x, 5, 2), "another number of cells");
  refused(Fill(-1, 2, 0), "negative");
  refused(Fill(1, 1, 0.5, DType::kInt64), "int64 cannot hold 0.5");
  refused(Fill(int64_t{1} << 33, int64_t{1} << 33, 0), "past the limit");
  refused(FromHost(HostMatrix::Dense(2, 2, {1.0})), "needs 4 values, got 1");
  refused(Matrix(), "never assigned");
}

TEST(PrintingTest, ShowsShapesAndCorners) {
  std::ostringstream text;
  text << HostOf(2, 2, {1, -2.5, 30, 4}) << "\n" << MatMul(Fill(3, 4, 0), Fill(4, 1, 0));
  EXPECT_EQ(text.str(),
            "2x2 double\n     1  -2.5\n    30     4\nMatMul(3x4 double, 4x1 double) -> 3x1 double");
  const std::string large = RandomHost(1000, 1000, 1).ToString();
  EXPECT_THAT(large, HasSubstr("..."));
  EXPECT_EQ(std::ranges::count(large, '\n'), 9);
}

TEST_P(BasicOpsTest, SmallProductsAreExactAtEveryEdgeOfATile) {
  const TestRuntime runtime(GetParam(), {.reuse = false, .fusion = false});
  for (const auto [m, n, k] : {std::array{1, 2, 1},
                               {3, 31, 15},
                               {4, 32, 16},
                               {5, 33, 17},
                               {70, 1, 130},
                               {2, 65, 2048},
                               {3, 40, 257},
                               {131, 65, 273},
                               {16, 256, 256}}) {
    std::vector<double> a(m * k);
    std::vector<double> b(k * n);
    std::vector<double> expected(m * n);
    for (int i = 0; i < m * k; ++i) a[i] = i % 7 - 3;
    for (int i = 0; i < k * n; ++i) b[i] = i % 11 - 5;
    for (int i = 0; i < m * n * k; ++i)
      expected[i / k] += a[i / k / n * k + i % k] * b[i % k * n + i / k % n];
    for (int flips = 0; flips < 8; ++flips) {
      const auto operand = [&](const HostMatrix& cells, int bit) {
        return (flips & bit) != 0 ? Transpose(FromHost(*runtime.Get(Transpose(FromHost(cells)))))
                                  : FromHost(cells);
      };
      const DType dtype = kFloatTypes[flips / 4];
      EXPECT_TRUE(Near(runtime.Cells(MatMul(operand(HostOf(m, k, a, dtype), 1),
                                            operand(HostOf(k, n, b, dtype), 2))),
                       expected))
          << m << " " << n << " " << k << " " << flips;
    }
  }
}

// Whole numbers add up exactly in any order, so doubles, which go another way, must agree.
TEST_P(BasicOpsTest, TallProductsAreExactAtEveryEdgeOfATile) {
  if (GetParam() != TestDevice::kCuda) GTEST_SKIP() << "only a GPU has kernels for them";
  const TestRuntime runtime(GetParam(), {.reuse = false, .fusion = false});
  uint64_t seed = 0;
  const auto whole = [&](int64_t rows, int64_t cols) {
    return runtime->Materialize(Round(
        RandomUniform(rows, cols, {.seed = ++seed, .dtype = DType::kFloat, .low = -4, .high = 4})));
  };
  const auto wide = [](const Matrix& x) { return Cast(x, DType::kDouble); };
  for (const auto [rows, cols, width] : {std::array{131072, 64, 2},
                                         {131073, 68, 8},
                                         {131327, 128, 9},
                                         {140001, 132, 12},
                                         {131136, 100, 16},
                                         {131135, 260, 17},
                                         {200000, 128, 32}}) {
    SCOPED_TRACE(testing::Message() << rows << " " << cols << " " << width);
    const Matrix x = whole(rows, cols);
    const Matrix w = whole(cols, width);
    const Matrix flipped = whole(width, cols);
    const Matrix p = whole(rows, width);
    const auto error = [&](const Matrix& floats, const Matrix& doubles) {
      return runtime.Scalar(Max(Abs(wide(floats) - doubles)));
    };
    EXPECT_EQ(error(MatMul(x, w), MatMul(wide(x), wide(w))), 0);
    EXPECT_EQ(error(MatMul(x, Transpose(flipped)), MatMul(wide(x), Transpose(wide(flipped)))), 0);
    EXPECT_EQ(error(MatMul(Transpose(x), p), MatMul(Transpose(wide(x)), wide(p))), 0);
    EXPECT_EQ(error(MatMul(Transpose(p), x), MatMul(Transpose(wide(p)), wide(x))), 0);
    // A NaN spoils its own row or column, and none that padding puts beside it.
    const Matrix spoilt = ReplaceSlice(x, Fill(1, 1, NAN, DType::kFloat), 256, 0);
    EXPECT_EQ(runtime.Scalar(Sum(IsNan(MatMul(spoilt, w)))), width);
    EXPECT_EQ(runtime.Scalar(Sum(IsNan(MatMul(Transpose(p), spoilt)))), width);
  }
}

}  // namespace
}  // namespace weir
