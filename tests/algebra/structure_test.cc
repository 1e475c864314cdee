// Products with diagonal, one-hot and triangular matrices, and with inverses.

#include <cmath>

#include "tests/support/runtime_test.h"

namespace weir {
namespace {

using absl::StatusCode;

Matrix Ids(const std::vector<double>& ids) {
  return FromHost(HostOf(std::ssize(ids), 1, ids, DType::kInt32));
}

Matrix WellConditioned(int64_t n, uint64_t seed = 1) {
  return FromHost(RandomHost(n, n, seed)) + n * Eye(n);
}

using StructureTest = RuntimeTest;
WEIR_ON_EVERY_DEVICE(StructureTest);

TEST_P(StructureTest, AHugeStructuredOperandIsNeverBuilt) {
  constexpr int64_t kRows = 100'000;
  for (const bool rewrites : {true, false}) {
    const TestRuntime small(GetParam(), {.device_memory = 64 << 20, .rewrites = rewrites});
    const Matrix x = Uniformly(kRows, 4, 0.5);
    const Matrix w = Diag(Uniformly(kRows, 1, 3));
    const Matrix picks = OneHot(Sequence(kRows, kRows - 1, -1, DType::kInt64), kRows);
    const Matrix both = MatMul(w, 2 * Eye(kRows) - w);
    EXPECT_EQ(small.Scalar(Sum(MatMul(w, x))), 6 * kRows);
    EXPECT_EQ(small.Scalar(Max(MatMul(MatMul(Transpose(x), w), x))), 0.75 * kRows);
    EXPECT_EQ(small.Scalar(Max(MatMul(Eye(kRows), x))), 0.5);
    EXPECT_EQ(small.Scalar(Max(MatMul(both, x))), -1.5);
    EXPECT_EQ(small.Scalar(Max(MatMul(picks, x))), 0.5);
    EXPECT_EQ(small.Scalar(Max(MatMul(Transpose(picks), x))), 0.5);
    EXPECT_EQ(small.Scalar(Max(MatMul(Transpose(x), picks))), 0.5);
  }
}

TEST_P(StructureTest, ZerosByConstructionAreSkipped) {
  const Matrix x = MatrixFrom({{1, 2}, {NAN, 4}, {5, 6}});
  const Matrix ones = Uniformly(3, 3, 1);
  EXPECT_TRUE(Near(Cells(MatMul(Eye(3), x)), {1, 2, NAN, 4, 5, 6}));
  EXPECT_TRUE(Near(Cells(MatMul(x, Diag(MatrixFrom({{2, 3}})))), {2, 6, NAN, 12, 10, 18}));
  EXPECT_TRUE(Near(Cells(MatMul(OneHot(Ids({2, 0}), 3), x)), {5, 6, 1, 2}));
  EXPECT_TRUE(Near(Cells(MatMul(Transpose(OneHot(Ids({0, 1, 0}), 2)), x)), {6, 8, NAN, 4}));
  EXPECT_TRUE(Near(Cells(MatMul(LowerTriangle(ones), x)), {1, 2, NAN, 6, NAN, 12}));
  EXPECT_TRUE(Near(Cells(MatMul(UpperTriangle(ones, 1), x)), {NAN, 10, 5, 6, 0, 0}));
  EXPECT_TRUE(Near(Cells(MatMul(Transpose(x), LowerTriangle(ones))), {NAN, NAN, 5, 12, 10, 6}));
  const Matrix column = MatrixFrom({{1}, {INFINITY}, {5}});
  EXPECT_TRUE(Near(Cells(MatMul(UpperTriangle(ones), column)), {INFINITY, INFINITY, 5}));
  // A zero that is only a value is multiplied.
  EXPECT_TRUE(Near(Cells(MatMul(Diag(Uniformly(3, 1, 0)), column)), {0, NAN, 0}));
}

TEST_P(StructureTest, SixteenBitProductsRoundOnce) {
  const Matrix x = MatrixFrom({{2048, 1}, {1, 1}, {1, 1}}, DType::kHalf);
  const Matrix groups = Transpose(OneHot(Ids({0, 0, 0}), 2, DType::kHalf));
  EXPECT_TRUE(Near(Cells(MatMul(groups, x)), {2050, 3, 0, 0}));
  EXPECT_TRUE(Near(Cells(MatMul(LowerTriangle(Uniformly(3, 3, 1, DType::kHalf)), x)),
                   {2048, 1, 2048, 2, 2050, 3}));
  const Matrix scaled =
      MatMul(Diag(Uniformly(3, 1, 64, DType::kHalf)), x, {.result = DType::kFloat});
  EXPECT_EQ(Get(scaled)->dtype(), DType::kFloat);
  EXPECT_TRUE(Near(Cells(scaled), {131072, 64, 64, 64, 64, 64}));
}

TEST_P(StructureTest, AProductWithASparseMatrixStaysSparse) {
  constexpr int64_t kRows = 100'000;
  const Matrix s = FromHost(HostMatrix::Triplets(kRows, kRows, {0, 7}, {3, 7}, {2.0, 5.0}));
  const Matrix w = Diag(Sequence(kRows, 1));
  const Matrix reversal = OneHot(Sequence(kRows, kRows - 1, -1, DType::kInt64), kRows);
  const auto expect = [&](const Matrix& product, int64_t row, int64_t col, double cell) {
    ASSERT_TRUE(product.is_sparse()) << product;
    const absl::StatusOr<HostMatrix> cells = Get(product);
    ASSERT_OK(cells);
    EXPECT_EQ(cells->shape().entries, 2);
    EXPECT_EQ(cells->at(row, col), cell);
  };
  expect(MatMul(MatMul(w, s), w), 0, 3, 8);
  expect(MatMul(Eye(kRows), s), 7, 7, 5);
  expect(MatMul(reversal, s), kRows - 1, 3, 2);
  expect(MatMul(Transpose(reversal), s), kRows - 1, 3, 2);
  expect(MatMul(s, reversal), 0, kRows - 4, 2);
  expect(MatMul(LowerTriangle(s, 3), s) + s, 7, 7, 30);
}

TEST_P(StructureTest, ABadIndexStillFails) {
  const Matrix picks = OneHot(Ids({0, 3}), 3);
  EXPECT_TRUE(Fails(Get(MatMul(picks, Uniformly(3, 2, 1))), StatusCode::kInvalidArgument, "3"));
  EXPECT_TRUE(
      Fails(Get(MatMul(Transpose(picks), Uniformly(2, 2, 1))), StatusCode::kInvalidArgument, "3"));
}

// With ones in the triangle, each product is a running sum.
TEST_P(StructureTest, ALargeTriangleIsTakenInPanels) {
  constexpr int64_t kRows = 1024;
  const Matrix ones = Uniformly(kRows, kRows, 1, DType::kFloat);
  const Matrix x = Round(8 * FromHost(RandomHost(kRows, kRows, 1, DType::kFloat)));
  const Matrix from_top = CumSum(x, Axis::kEachCol);
  const Matrix from_bottom = Sum(x, Axis::kEachCol) - from_top;
  for (const auto& [triangle, expected] : {std::pair(LowerTriangle(ones), from_top),
                                           {Transpose(UpperTriangle(ones)), from_top},
                                           {UpperTriangle(ones, 1), from_bottom},
                                           {Transpose(LowerTriangle(ones, -1)), from_bottom}}) {
    const Matrix product = MatMul(triangle, x);
    EXPECT_THAT(Explain(product), testing::HasSubstr("256x1024 float"));
    EXPECT_EQ(Scalar(Max(Abs(product - expected))), 0);
  }
}

TEST_P(StructureTest, InverseInverts) {
  EXPECT_TRUE(Near(Cells(Inverse(MatrixFrom({{1, 2}, {3, 4}}))), {-2, 1, 1.5, -0.5}, 1e-14));
  EXPECT_TRUE(Cells(Inverse(Uniformly(0, 0, 1))).empty());
  const Matrix a = WellConditioned(400);
  EXPECT_LT(Scalar(Max(Abs(MatMul(a, runtime()->Materialize(Inverse(a))) - Eye(400)))), 1e-13);
  EXPECT_TRUE(Fails(Inverse(Uniformly(2, 3, 1)).status(), StatusCode::kInvalidArgument,
                    "Inverse(2x3 double): the matrix must be square"));
  EXPECT_TRUE(Fails(Inverse(Uniformly(2, 2, 1, DType::kHalf)).status(),
                    StatusCode::kInvalidArgument, "use Cast"));
  EXPECT_TRUE(Fails(Get(Inverse(Uniformly(2, 2, 1))), StatusCode::kInvalidArgument, "singular"));
}

TEST_P(StructureTest, AProductWithAnInverseIsASolve) {
  const Matrix a = WellConditioned(30);
  const Matrix b = FromHost(RandomHost(30, 2, 2));
  const Matrix inverse = Inverse(a);
  EXPECT_TRUE(BitEqual(*Get(MatMul(inverse, b)), *Get(Solve(a, b))));
  EXPECT_TRUE(
      BitEqual(*Get(MatMul(Transpose(b), inverse)), *Get(Transpose(Solve(Transpose(a), b)))));
  EXPECT_EQ(runtime().Steps("Inverse"), 0);
}

TEST_P(StructureTest, SolvesWithOneMatrixShareItsFactors) {
  const Matrix a = WellConditioned(400);
  const auto solve = [&](int64_t sides, const SubmitOptions& options) {
    const Matrix b = FromHost(RandomHost(400, sides, sides));
    const Matrix x = sides % 2 == 0 ? Solve(a, b) : MatMul(Inverse(a), b);
    EXPECT_LT(*runtime()->GetScalar(Max(Abs(MatMul(a, x) - b)), options), 1e-12);
    return *runtime()->Submit(x, options).Get();
  };
  const HostMatrix first = solve(1, {.device = 0});
  for (const int64_t sides : {2, 5, 60}) solve(sides, {.device = 0});
  EXPECT_TRUE(BitEqual(solve(1, {.device = 0}), first));
  EXPECT_EQ(runtime().Steps("FactorToSolve"), 1);
  EXPECT_TRUE(BitEqual(solve(1, {.reuse = false}), first));
}

TEST_P(StructureTest, ABadRightSideSpoilsNoOtherSolve) {
  const Matrix a = WellConditioned(400);
  const Matrix good = Uniformly(400, 1, 1);
  std::vector<Future<HostMatrix>> answers = runtime()->Submit(
      {Solve(a, good * NAN), Solve(a, good), Solve(a * NAN, good), Solve(a * 0 + 1, good)});
  EXPECT_TRUE(Fails(answers[0].Get(kPatience), StatusCode::kInvalidArgument, "NaN"));
  EXPECT_OK(answers[1].Get(kPatience));
  EXPECT_TRUE(Fails(answers[2].Get(kPatience), StatusCode::kInvalidArgument, "NaN"));
  EXPECT_TRUE(Fails(answers[3].Get(kPatience), StatusCode::kInvalidArgument, "singular"));
}

}  // namespace
}  // namespace weir
