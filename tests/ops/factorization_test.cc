// SolveTriangular, Cholesky, LeastSquares, SymmetricEigen and Svd.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "tests/support/runtime_test.h"

namespace weir {
namespace {

using absl::StatusCode;
using testing::ElementsAre;
using testing::IsEmpty;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInf = std::numeric_limits<double>::infinity();

double ToleranceFor(DType dtype) { return dtype == DType::kFloat ? 2e-4 : 1e-11; }

class FactorizationTest : public RuntimeTest {
 protected:
  testing::AssertionResult Agree(const Matrix& actual, const Matrix& expected) {
    return Near(Cells(actual), Cells(expected), ToleranceFor(actual.dtype())) << " in " << actual;
  }

  testing::AssertionResult Refused(const Matrix& matrix, std::string_view text) {
    return Fails(Get(matrix), StatusCode::kInvalidArgument, text) << " from " << matrix;
  }

  // `table` is the design matrix and then the target.
  void ExpectCertifiedFit(const HostMatrix& table, const std::vector<double>& certified) {
    const Matrix x = FromHost(table);
    const int64_t n = x.cols() - 1;
    std::vector<double> ratios =
        Cells(LeastSquares(Slice(x, {0, x.rows()}, {0, n}), Slice(x, {0, x.rows()}, {n, n + 1})));
    ASSERT_EQ(ratios.size(), certified.size());
    for (size_t i = 0; i < ratios.size(); ++i) ratios[i] /= certified[i];
    EXPECT_TRUE(Near(ratios, std::vector<double>(n, 1), 1e-8));
  }
};
WEIR_ON_EVERY_DEVICE(FactorizationTest);

template <typename Cell>
Matrix Tabulate(int64_t rows, int64_t cols, DType dtype, Cell cell) {
  std::vector<double> cells;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t col = 0; col < cols; ++col) cells.push_back(cell(row, col));
  }
  return FromHost(HostOf(rows, cols, cells, dtype));
}

Matrix Random(int64_t rows, int64_t cols, uint64_t seed, DType dtype) {
  return FromHost(RandomHost(rows, cols, seed, dtype));
}

// Well conditioned. `diagonal` is on the diagonal, and `unused` in the other triangle.
Matrix Triangular(int64_t n, DType dtype, Triangle triangle, double diagonal, double unused) {
  const HostMatrix cells = RandomHost(n, n, 1);
  return Tabulate(n, n, dtype, [&](int64_t row, int64_t col) {
    if (row == col) return diagonal;
    return (col > row) == (triangle == Triangle::kUpper) ? cells.at(row, col) / std::sqrt(4 * n)
                                                         : unused;
  });
}

TEST_P(FactorizationTest, TriangularSolvesReadOnlyWhatTheyShould) {
  for (const auto [n, sides] : {std::array{1, 1}, {5, 7}, {70, 1}, {150, 3}}) {
    for (int flags = 0; flags < 8; ++flags) {
      const TriangularOptions options = {(flags & 1) != 0 ? Triangle::kUpper : Triangle::kLower,
                                         (flags & 2) != 0, (flags & 4) != 0};
      const DType dtype = kFloatTypes[n % 2];
      const Matrix a = Triangular(n, dtype, options.triangle, options.unit_diagonal ? 1 : -2, 0);
      const Matrix given =
          Triangular(n, dtype, options.triangle, options.unit_diagonal ? kNan : -2, kNan);
      const Matrix x = Random(n, sides, 2, dtype);
      const Matrix b = MatMul(options.transposed ? Transpose(a) : a, x);
      EXPECT_TRUE(Agree(SolveTriangular(given, b, options), x)) << "flags " << flags;
    }
  }
}

TEST_P(FactorizationTest, AZeroOnATrianglesDiagonalIsNamed) {
  const Matrix a = MatrixFrom({{1, 0, 0}, {2, 0, 0}, {3, 4, 0}});
  const Matrix b = MatrixFrom({{1}, {3}, {8}});
  EXPECT_TRUE(Refused(SolveTriangular(a, b), "diagonal cell 2 of 3"));
  EXPECT_THAT(Cells(SolveTriangular(a, b, {.unit_diagonal = true})), ElementsAre(1, 1, 1));
}

TEST_P(FactorizationTest, CholeskyRecoversAFactorFromTheLowerTriangle) {
  for (DType dtype : kFloatTypes) {
    EXPECT_TRUE(
        Near(Cells(Cholesky(MatrixFrom({{4, 99, 99}, {12, 37, 99}, {-16, -43, 98}}, dtype))),
             {2, 0, 0, 6, 1, 0, -8, 5, 3}, ToleranceFor(dtype)));
    for (const int n : {1, 33, 270}) {
      const Matrix factor = Triangular(n, dtype, Triangle::kLower, 2, 0);
      EXPECT_TRUE(Agree(Cholesky(MatMul(factor, Transpose(factor))), factor));
    }
  }
}

TEST_P(FactorizationTest, AFailedCholeskyNamesTheMinorFailsItsDependentsAndIsNotCached) {
  const Matrix factor = Cholesky(Diag(MatrixFrom({{4, -1, 9}})));
  for (int attempt = 1; attempt <= 2; ++attempt) {
    auto futures = runtime()->Submit({factor, SymmetricEigen(factor).values});
    for (auto& future : futures) {
      EXPECT_TRUE(
          Fails(future.Get(kPatience), StatusCode::kInvalidArgument, "leading minor 2 of 3"));
    }
    EXPECT_EQ(runtime().Steps("Cholesky"), attempt);
  }
  EXPECT_TRUE(Refused(Cholesky(Uniformly(2, 2, 1, DType::kFloat)), "leading minor 2 of 2"));
  EXPECT_TRUE(Refused(Cholesky(Diag(Sequence(300, 280, -1))), "leading minor 281 of 300"));
}

// A GPU factors the last three with cuSOLVER, and the others in one block of 16 warps.
TEST_P(FactorizationTest, LeastSquaresSeesThroughAResidual) {
  for (DType dtype : kFloatTypes) {
    for (const auto [half, n, sides] : {std::array{1, 1, 1},
                                        {4, 3, 40},
                                        {35, 20, 2},
                                        {4100, 3, 1},
                                        {150, 90, 3},
                                        {60, 30, 600}}) {
      // Every row comes twice, with opposite errors.
      const Matrix a = Random(half, n, 3, dtype);
      const Matrix x = Random(n, sides, 4, dtype);
      const Matrix error = Random(half, sides, 5, dtype);
      EXPECT_TRUE(Agree(
          LeastSquares(RBind({a, a}), RBind({MatMul(a, x) + error, MatMul(a, x) - error})), x));
    }
    EXPECT_TRUE(Near(
        Cells(LeastSquares(MatrixFrom({{0, 2}, {4, 1}}, dtype), MatrixFrom({{6}, {7}}, dtype))),
        {1, 3}, ToleranceFor(dtype)));
  }
}

TEST_P(FactorizationTest, LeastSquaresFitsAQuinticExactly) {
  std::vector<double> cells;
  for (int x = 0; x <= 20; ++x) {
    double sum = 0;
    for (int power = 0; power <= 5; ++power) sum += cells.emplace_back(std::pow(x, power));
    cells.push_back(sum);
  }
  ExpectCertifiedFit(HostOf(21, 7, cells), {1, 1, 1, 1, 1, 1});
}

TEST_P(FactorizationTest, ADependentColumnIsNamedHoweverColumnsAreScaled) {
  for (DType dtype : kFloatTypes) {
    const double huge = dtype == DType::kFloat ? 1e30 : 1e250;
    for (const int rows : {12, 9000}) {
      const Matrix b = Random(rows, 1, 6, dtype);
      // An intercept, a mark for each of two groups, and something else.
      const Matrix groups = Tabulate(rows, 4, dtype, [](int64_t row, int64_t col) {
        return col == 3 ? std::sin(row) : col == 0 || (col == 1) == (row % 3 == 0) ? 1.0 : 0.0;
      });
      const Matrix sound = Random(rows, 4, 7, dtype);
      for (const Matrix& scales :
           {Uniformly(1, 4, 1, dtype), MatrixFrom({{huge, 1, 1 / huge, 3}}, dtype)}) {
        EXPECT_TRUE(Refused(LeastSquares(groups * scales, b), "column 3 of 4"));
        EXPECT_TRUE(
            Agree(LeastSquares(sound * scales, b) * Transpose(scales), LeastSquares(sound, b)));
      }
      EXPECT_TRUE(
          Refused(LeastSquares(sound * MatrixFrom({{1, 0, 1, 0}}, dtype), b), "column 2 of 4"));
    }
  }
}

TEST_P(FactorizationTest, ASmallDifferenceOfLargeColumnsIsDependentToo) {
  const Matrix a = Tabulate(20, 3, DType::kDouble, [](int64_t row, int64_t col) {
    const int64_t start = 1'700'000'000 + row * row * 977;
    const int64_t duration = row * 7 % 11;
    return static_cast<double>(col == 0 ? start : col == 1 ? start + duration : duration);
  });
  EXPECT_TRUE(Refused(LeastSquares(a, Uniformly(20, 1, 1)), "column 3 of 3"));
}

TEST_P(FactorizationTest, ASmallLeastSquaresFitsASmallBudget) {
  const TestRuntime small(GetParam(), {.device_memory = 64 << 10});
  EXPECT_TRUE(Near(
      small.Cells(LeastSquares(MatrixFrom({{1, 0}, {1, 1}, {1, 2}}), MatrixFrom({{6}, {0}, {0}}))),
      {5, -3}, 1e-14));
}

// The second difference matrix, whose eigenvectors are sines and have many cells of equal size.
TEST_P(FactorizationTest, EigenpairsMatchAClosedFormSignsIncluded) {
  for (const auto& [n, dtype] : {std::pair{1, DType::kDouble},
                                 {2, DType::kFloat},
                                 {7, DType::kFloat},
                                 {70, DType::kDouble}}) {
    const EigenResult eigen = SymmetricEigen(Tabulate(n, n, dtype, [](int64_t row, int64_t col) {
      return col > row ? 1e30 : row == col ? 2.0 : row == col + 1 ? -1.0 : 0.0;
    }));
    const double step = std::numbers::pi / (n + 1);
    const auto sine = [&](int64_t row, int64_t col) {
      return std::sqrt(2.0 / (n + 1)) * std::sin(step * static_cast<double>((row + 1) * (col + 1)));
    };
    std::vector<double> values, signs;
    for (int col = 0; col < n; ++col) {
      values.push_back(2 - 2 * std::cos(step * (col + 1)));
      double peak = 0;
      for (int row = 0; row < n; ++row) peak = std::max(peak, std::abs(sine(row, col)));
      int leader = 0;
      while (std::abs(sine(leader, col)) < 0.99 * peak) ++leader;
      signs.push_back(std::copysign(1, sine(leader, col)));
    }
    EXPECT_TRUE(Near(Cells(eigen.values), values, ToleranceFor(dtype)));
    EXPECT_TRUE(Agree(eigen.vectors, Tabulate(n, n, dtype, [&](int64_t row, int64_t col) {
                        return signs[col] * sine(row, col);
                      })));
  }
}

TEST_P(FactorizationTest, EigenvectorsRebuildTheirMatrix) {
  for (DType dtype : kFloatTypes) {
    const Matrix half = Random(150, 150, 8, dtype);
    const Matrix a = half + Transpose(half);
    const auto [values, vectors] = SymmetricEigen(a);
    EXPECT_TRUE(std::ranges::is_sorted(Cells(values)));
    EXPECT_TRUE(Agree(MatMul(MatMul(vectors, Diag(values)), Transpose(vectors)), a));
    EXPECT_TRUE(Agree(MatMul(Transpose(vectors), vectors), Eye(150, dtype)));
  }
}

TEST_P(FactorizationTest, SvdMatchesAKnownAnswerSignsIncluded) {
  // 10 (0.6, 0.8, 0)' (0.8, -0.6) + 5 (0, 0, -1)' (0.6, 0.8).
  const Matrix a = MatrixFrom({{4.8, -3.6}, {6.4, -4.8}, {-3, -4}});
  const SvdResult tall = Svd(a);
  EXPECT_TRUE(Near(Cells(tall.u), {0.6, 0, 0.8, 0, 0, -1}, 1e-13));
  EXPECT_TRUE(Near(Cells(tall.s), {10, 5}, 1e-13));
  EXPECT_TRUE(Near(Cells(tall.vt), {0.8, -0.6, 0.6, 0.8}, 1e-13));
  const SvdResult wide = Svd(Transpose(a));
  EXPECT_TRUE(Near(Cells(wide.u), {0.8, -0.6, -0.6, -0.8}, 1e-13));
  EXPECT_TRUE(Near(Cells(wide.vt), {0.6, 0.8, 0, 0, 0, 1}, 1e-13));
}

TEST_P(FactorizationTest, SvdRebuildsAMatrixOfAnyAspect) {
  for (DType dtype : kFloatTypes) {
    for (const auto [rows, cols] :
         {std::array{1, 1}, {9, 1}, {1, 9}, {40, 40}, {300, 35}, {35, 300}}) {
      const Matrix a = Random(rows, cols, 9, dtype);
      const auto [u, s, vt] = Svd(a);
      const Matrix eye = Eye(std::min(rows, cols), dtype);
      EXPECT_TRUE(std::ranges::is_sorted(Cells(s), std::greater()));
      EXPECT_TRUE(Agree(MatMul(MatMul(u, Diag(s)), vt), a));
      EXPECT_TRUE(Agree(MatMul(Transpose(u), u), eye));
      EXPECT_TRUE(Agree(MatMul(vt, Transpose(vt)), eye));
    }
  }
}

TEST_P(FactorizationTest, SpectraOfHugeTinyAndZeroMatricesAreRight) {
  for (const double scale : {1e300, 1e-300}) {
    const Matrix a = MatrixFrom({{scale, 2 * scale}, {2 * scale, scale}});
    EXPECT_TRUE(Near(Cells(SymmetricEigen(a).values / scale), {-1, 3}, 1e-13));
    EXPECT_TRUE(Near(Cells(Svd(a).s / scale), {3, 1}, 1e-13));
  }
  EXPECT_THAT(Cells(SymmetricEigen(Uniformly(2, 2, 0)).values), ElementsAre(0, 0));
  EXPECT_THAT(Cells(Svd(Uniformly(3, 2, 0)).s), ElementsAre(0, 0));
}

TEST_P(FactorizationTest, NanAndInfinityNeverGiveAnAnswer) {
  for (const auto& [n, bad] : {std::pair{3, kNan}, {3, kInf}, {140, kNan}}) {
    const Matrix sound = Eye(n);
    const Matrix a = ReplaceSlice(sound, MatrixFrom({{bad}}), n - 1, 1);
    for (const Matrix& result : {SolveTriangular(a, sound), SolveTriangular(sound, Transpose(a)),
                                 Cholesky(a), Cholesky(Transpose(a)), LeastSquares(a, sound),
                                 LeastSquares(sound, a), SymmetricEigen(a).vectors, Svd(a).s}) {
      EXPECT_TRUE(Refused(result, "NaN or an infinity"));
    }
  }
}

TEST_P(FactorizationTest, EmptyMatricesGoThrough) {
  const Matrix none = Uniformly(0, 0, 1);
  const Matrix flat = Uniformly(0, 5, 1);
  const Matrix thin = Uniformly(5, 0, 1);
  std::vector<Matrix> results = {
      SolveTriangular(none, flat), SolveTriangular(Eye(5), thin), Cholesky(none),
      LeastSquares(none, flat),    LeastSquares(thin, Eye(5)),    LeastSquares(Eye(5), thin),
      SymmetricEigen(none).values, SymmetricEigen(none).vectors};
  for (const Matrix& x : {none, flat, thin})
    results.insert(results.end(), {Svd(x).u, Svd(x).s, Svd(x).vt});
  for (const Matrix& result : results) EXPECT_THAT(Cells(result), IsEmpty()) << result;
}

TEST(FactorizationShapeTest, BadShapesAndSizesPastALimitAreRefused) {
  const auto refused = [](const Matrix& matrix, std::string_view text) {
    EXPECT_TRUE(Fails(matrix.status(), StatusCode::kInvalidArgument, text));
  };
  const Matrix wide = Fill(3, 4, 1);
  refused(Cholesky(wide), "Cholesky(3x4 double): the matrix must be square");
  refused(SymmetricEigen(wide).vectors, "must be square");
  refused(SolveTriangular(wide, wide), "must be square");
  refused(SolveTriangular(Eye(4), wide), "the row counts differ");
  refused(LeastSquares(wide, wide), "more columns than rows");
  refused(LeastSquares(Eye(4), wide), "the row counts differ");
  refused(Svd(Eye(2, DType::kInt64)).u, "int64");
  refused(Cholesky(Eye(46341)), "at most 2^31 - 1 cells");
  refused(SymmetricEigen(Eye(23171)).values, "at most 2^29 cells");
  refused(Svd(Eye(16385)).s, "at most 2^28 cells");
  refused(Svd(Fill((1 << 23) + 1, 2, 0)).s, "2^23 on a side");
}

}  // namespace
}  // namespace weir
