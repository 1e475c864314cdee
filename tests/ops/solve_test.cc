// What the solvers make of singular and badly scaled input, and that their bits repeat.

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>
#include <random>
#include <vector>

#include "kernels/solvers/solve_limits.h"
#include "tests/support/runtime_test.h"

namespace weir {
namespace {

// A GPU solves the first in one thread block, and gives the second to cuSOLVER.
constexpr int kLargestBlock = kMostBlockSolveRows;
constexpr int kLarge = kLargestBlock + 9;

// Row-major doubles, for arithmetic that owes nothing to Weir.
struct Plain {
  Plain(int rows, int cols, const std::function<double(int, int)>& cell) : rows(rows), cols(cols) {
    for (int i = 0; i < rows * cols; ++i) cells.push_back(cell(i / cols, i % cols));
  }

  double operator()(int row, int col) const { return cells[row * cols + col]; }
  Matrix As(DType dtype) const { return FromHost(HostOf(rows, cols, cells, dtype)); }

  int rows, cols;
  std::vector<double> cells;
};

Plain Times(const Plain& a, const Plain& b) {
  return {a.rows, b.cols, [&](int row, int col) {
            double sum = 0;
            for (int k = 0; k < a.cols; ++k) sum += a(row, k) * b(k, col);
            return sum;
          }};
}

Plain Transposed(const Plain& a) {
  return {a.cols, a.rows, [&](int row, int col) { return a(col, row); }};
}

// In [-most, most].
Plain Integers(int rows, int cols, int most, unsigned seed) {
  std::mt19937 bits(seed);
  return {rows, cols, [&](int, int) { return static_cast<int>(bits() % (2 * most + 1)) - most; }};
}

Plain Ones(int rows) {
  return {rows, 1, [](int, int) { return 1; }};
}

// Scales that no power of two undoes exactly, from 10^-orders to 10^orders.
Plain Scales(int n, int orders, unsigned seed) {
  const Plain draws = Integers(n, 1, 1000, seed);
  return {n, 1, [&](int i, int) { return std::pow(10, orders * draws(i, 0) / 1000); }};
}

Plain Scale(const Plain& rows, const Plain& a, const Plain& cols) {
  return {a.rows, a.cols, [&](int i, int j) { return a(i, j) * rows(i, 0) * cols(j, 0); }};
}

int OrdersFor(DType dtype) { return dtype == DType::kFloat ? 32 : 280; }
double ToleranceOf(DType dtype) { return dtype == DType::kFloat ? 5e-4 : 1e-12; }

// For the rows and the columns: neither, each alone, both alike, and both apart.
std::vector<std::array<Plain, 2>> Scalings(int n, DType dtype) {
  const Plain whole = Scales(n, OrdersFor(dtype), 1);
  const Plain half = Scales(n, OrdersFor(dtype) / 2, 2);
  return {{Ones(n), Ones(n)},
          {whole, Ones(n)},
          {Ones(n), whole},
          {half, half},
          {half, Scales(n, OrdersFor(dtype) / 2, 3)}};
}

// Well conditioned. It has zeros further than `below` and `above` from the diagonal.
Plain Banded(int n, int below, int above) {
  const Plain draws = Integers(n, n, 2, n);
  const double diagonal = std::ceil(4 * std::sqrt(below + above + 1));
  return {n, n, [&](int i, int j) {
            return i == j ? diagonal : i - j <= below && j - i <= above ? draws(i, j) + 0.5 : 0;
          }};
}

// X'X for an intercept and a mark for each of n - 1 groups.
Plain GramOfGroups(int n, unsigned seed) {
  const Plain draws = Integers(n, 1, 20, seed);
  const auto size = [&](int group) { return 21 + draws(group, 0); };
  double total = 0;
  for (int group = 1; group < n; ++group) total += size(group);
  return {n, n, [&](int i, int j) {
            return i + j == 0 ? total : i == j || i * j == 0 ? size(std::max(i, j)) : 0;
          }};
}

// One row is a combination of all the others.
Plain WithDependentRow(int n, unsigned seed) {
  const Plain a = Integers(n, n, 9, seed);
  const int lost = static_cast<int>(seed % n);
  Plain weights = Integers(1, n, 2, seed + 1);
  weights.cells[lost] = 0;
  const Plain sum = Times(weights, a);
  return {n, n, [&](int i, int j) { return i == lost ? sum(0, j) : a(i, j); }};
}

class SolveTest : public RuntimeTest {
 protected:
  static testing::AssertionResult IsSingular(const absl::StatusOr<HostMatrix>& result) {
    return Fails(result, absl::StatusCode::kInvalidArgument, "singular");
  }

  // Whether `answer` is x once each of its rows is multiplied by its scale.
  testing::AssertionResult Gives(const Matrix& answer, const Plain& x, const Plain& scales) {
    std::vector<double> cells = Cells(answer);
    for (int i = 0; i < std::ssize(cells); ++i) cells[i] *= scales(i / x.cols, 0);
    return Near(cells, x.cells, ToleranceOf(answer.dtype())) << " in " << answer;
  }
};
WEIR_ON_EVERY_DEVICE(SolveTest);

TEST_P(SolveTest, RowsAreExchangedAtEverySizeAndNumberOfSides) {
  for (const auto [n, sides] : {std::array{1, 1},
                                {2, 5000},
                                {3, 1024},
                                {15, 2},
                                {16, 63},
                                {17, 64},
                                {33, 800},
                                {40, 1025},
                                {257, 1},
                                {kLargestBlock, 2},
                                {kLargestBlock + 1, 1},
                                {kLarge, 41},
                                {kLarge, 42}}) {
    const Plain banded = Banded(n, n, n);
    const Plain a(n, n, [&](int i, int j) { return banded((i * 101 + 1) % n, j); });
    const Plain x = Integers(n, sides, 3, 4);
    const Plain b = Times(a, x);
    for (DType dtype : kFloatTypes) EXPECT_TRUE(Gives(Solve(a.As(dtype), b.As(dtype)), x, Ones(n)));
  }
}

TEST_P(SolveTest, ASingularMatrixFailsEvenIfNoPivotLooksSmall) {
  for (DType dtype : kFloatTypes) {
    const Matrix a = MatrixFrom({{5, 7, 1}, {1, 2, 1}, {3, 3, -1}}, dtype);
    EXPECT_TRUE(IsSingular(Get(Solve(a, Uniformly(3, 1, 1, dtype)))));
    // With a side that has answers, with one of zeros, and with none.
    for (const Matrix& b : {a, Uniformly(3, 1, 0, dtype), Uniformly(3, 0, 0, dtype)})
      EXPECT_TRUE(IsSingular(Get(Solve(a, b))));
    std::vector<Matrix> solves;
    for (unsigned seed = 0; seed < 40; ++seed) {
      for (const Plain& plain : {WithDependentRow(3, seed), WithDependentRow(31, seed),
                                 Transposed(WithDependentRow(31, seed)), GramOfGroups(31, seed)})
        solves.push_back(Solve(plain.As(dtype), Uniformly(plain.rows, 2, 1, dtype)));
    }
    for (auto& future : runtime()->Submit(solves)) EXPECT_TRUE(IsSingular(future.Get(kPatience)));
  }
}

TEST_P(SolveTest, ScalingDoesNotHideASingularMatrix) {
  for (const int n : {5, 70, kLarge}) {
    const Plain chain(n, n, [n](int i, int j) {
      return i != j ? (std::abs(i - j) == 1 ? -1 : 0) : i == 0 || i == n - 1 ? 1 : 2;
    });
    for (const Plain& a : {WithDependentRow(n, 7), GramOfGroups(n, 8), chain}) {
      for (DType dtype : kFloatTypes) {
        for (const auto& [rows, cols] : Scalings(n, dtype))
          EXPECT_TRUE(IsSingular(Get(Solve(Scale(rows, a, cols).As(dtype), rows.As(dtype))))) << n;
      }
    }
  }
}

TEST_P(SolveTest, AGramMatrixThatOnlyRoundingMadeRegularIsSingular) {
  for (DType dtype : kFloatTypes) {
    for (uint64_t seed = 0; seed < 30; ++seed) {
      const int n = seed == 0 ? kLarge : static_cast<int>(1 + seed);
      const Matrix free = FromHost(RandomHost(n + 100, n - 1, seed, dtype));
      const Matrix x = CBind({free, MatMul(free, FromHost(RandomHost(n - 1, 1, 99, dtype)))});
      const Matrix gram = MatMul(Transpose(x), x);
      EXPECT_TRUE(IsSingular(Get(Solve(gram, Uniformly(n, 1, 1, dtype))))) << gram;
      EXPECT_TRUE(IsSingular(Get(Cholesky(gram)))) << gram;
      EXPECT_TRUE(Fails(Get(LeastSquares(x, Uniformly(x.rows(), 1, 1, dtype))),
                        absl::StatusCode::kInvalidArgument, "rank deficient"));
    }
  }
}

TEST_P(SolveTest, BadlyScaledSystemsAreSolvedInEveryCell) {
  for (const int n : {4, 45, kLarge}) {
    const Plain x = Integers(n, 2, 3, 5);
    for (const Plain& a : {Banded(n, n, n), Banded(n, 1, 1), Banded(n, n, 0), Banded(n, 0, n)}) {
      const Plain b = Times(a, x);
      for (DType dtype : kFloatTypes) {
        for (const auto& [rows, cols] : Scalings(n, dtype)) {
          EXPECT_TRUE(Gives(
              Solve(Scale(rows, a, cols).As(dtype), Scale(rows, b, Ones(2)).As(dtype)), x, cols));
        }
      }
    }
  }
}

// Powers of two that make small integers subnormal, or nearly infinite.
std::array<double, 2> ExtremesOf(DType dtype) {
  return dtype == DType::kFloat ? std::array{0x1p-146, 0x1p120} : std::array{0x1p-1070, 0x1p1016};
}

TEST_P(SolveTest, SubnormalAndHugeSystemsAreSolved) {
  for (const auto& [dtype, s] : {std::pair{DType::kFloat, 1e-39},
                                 {DType::kFloat, 8e37},
                                 {DType::kDouble, 1e-309},
                                 {DType::kDouble, 4e307}}) {
    const Matrix b = MatrixFrom({{3 * s}, {4 * s}}, dtype);
    EXPECT_TRUE(Gives(Solve(MatrixFrom({{2 * s, s}, {s, 3 * s}}, dtype), b), Ones(2), Ones(2)));
    // Its second pivot is past the largest number.
    EXPECT_TRUE(Gives(Solve(MatrixFrom({{4 * s, 3 * s}, {-4 * s, 4 * s}}, dtype), b),
                      Plain(2, 1, [](int i, int) { return i; }), Ones(2)));
  }
  for (DType dtype : kFloatTypes) {
    for (const int n : {20, kLarge}) {
      for (const double scale : ExtremesOf(dtype)) {
        const Plain a =
            Scale(Plain(n, 1, [&](int, int) { return scale; }), Banded(n, 3, 3), Ones(n));
        const Plain x = Integers(n, 3, 2, 6);
        const Matrix b = Times(a, x).As(dtype);
        EXPECT_TRUE(Gives(Solve(a.As(dtype), b), x, Ones(n)));
        EXPECT_TRUE(Gives(LeastSquares(a.As(dtype), b), x, Ones(n)));
      }
    }
  }
}

TEST_P(SolveTest, CellsAndSidesOfAnySizeKeepOutOfOneAnothersWay) {
  for (const auto& [dtype, huge] :
       {std::pair{DType::kFloat, 0x1p120}, {DType::kDouble, 0x1p1000}}) {
    const Matrix apart = MatrixFrom({{huge, 0}, {0, 1 / huge}}, dtype);
    EXPECT_TRUE(Near(Cells(Solve(apart, Uniformly(2, 1, 1, dtype))), {0, huge}, 1 / huge));
    EXPECT_THAT(Cells(Solve(Eye(2, dtype), MatrixFrom({{huge}, {1 / huge}}, dtype))),
                testing::ElementsAre(huge, 1 / huge));
    EXPECT_THAT(Cells(Solve(MatrixFrom({{1, 1}, {1, -1}}, dtype), apart)),
                testing::ElementsAre(huge / 2, 0.5 / huge, huge / 2, -0.5 / huge));
  }
}

TEST_P(SolveTest, AnIllConditionedSystemIsSolvedWhileItKeepsSomeDigits) {
  // Hilbert's matrix, times a number that makes the cells of the smaller ones whole.
  const auto hilbert = [](int n, double multiple) {
    return Plain(n, n, [=](int i, int j) { return multiple / (i + j + 1); });
  };
  for (const auto& [dtype, a] :
       {std::pair{DType::kFloat, hilbert(5, 2520)}, {DType::kDouble, hilbert(10, 232792560)}}) {
    const Matrix b = Times(a, Ones(a.rows)).As(dtype);
    EXPECT_TRUE(Near(Cells(Solve(a.As(dtype), b)), Ones(a.rows).cells, 0.03));
    EXPECT_OK(Get(Cholesky(a.As(dtype))));
    const Matrix hopeless = hilbert(a.rows + 4, 1).As(dtype);
    EXPECT_TRUE(IsSingular(Get(Solve(hopeless, hopeless))));
    EXPECT_TRUE(IsSingular(Get(Cholesky(hopeless))));
  }
  // The second difference matrix, whose condition number is 0.4 n^2.
  const Plain a(900, 900, [](int i, int j) { return i == j ? 2 : std::abs(i - j) == 1 ? -1 : 0; });
  EXPECT_TRUE(Near(Cells(Solve(a.As(DType::kFloat), Times(a, Ones(900)).As(DType::kFloat))),
                   Ones(900).cells, 0.03));
  EXPECT_OK(Get(Cholesky(a.As(DType::kFloat))));
}

TEST_P(SolveTest, ASolveHasTheSameBitsAndVerdictAloneAndAnywhereInABatch) {
  const TestRuntime runtime(GetParam(), {.device_memory = 1 << 30, .reuse = false});
  for (DType dtype : kFloatTypes) {
    for (const auto [n, sides, count] : {std::array{3, 1, 128}, {40, 70, 12}, {256, 1, 9}}) {
      // From sound to singular, by way of those that could be judged either.
      std::vector<Matrix> solves;
      const double epsilon = dtype == DType::kFloat ? 0x1p-23 : 0x1p-52;
      for (int i = 0; i < count; ++i) {
        Plain a = WithDependentRow(n, i);
        const double nudge = i == 0 ? 0 : std::pow(epsilon, 1 - 1.0 * i / count);
        for (int k = 0; k < n; ++k) a.cells[k * n + k] += nudge;
        solves.push_back(Solve(a.As(dtype), FromHost(RandomHost(n, sides, i, dtype))));
      }
      std::vector<absl::StatusOr<HostMatrix>> alone;
      alone.reserve(count);
      for (const Matrix& solve : solves) alone.push_back(runtime.Get(solve));
      EXPECT_TRUE(IsSingular(alone.front()));
      EXPECT_OK(alone.back());
      for (int turn = 0; turn < 2; ++turn) {
        const int64_t steps = runtime.Steps("Solve");
        auto futures = runtime->Submit(solves);
        for (int i = 0; i < count; ++i) {
          const absl::StatusOr<HostMatrix> batched = futures[i].Get(kPatience);
          ASSERT_EQ(batched.status(), alone[i].status());
          EXPECT_TRUE(!batched.ok() || BitEqual(*batched, *alone[i])) << solves[i];
        }
        EXPECT_LT(runtime.Steps("Solve") - steps, count);
        std::ranges::reverse(solves);
        std::ranges::reverse(alone);
      }
    }
  }
}

TEST_P(SolveTest, EverySolverRepeatsItsBitsWhateverRunsBesideIt) {
  std::vector<Matrix> results;
  for (const auto& [n, dtype] : {std::pair{30, DType::kDouble}, {kLarge, DType::kFloat}}) {
    const Plain banded = Banded(n, n, n);
    const Matrix a =
        Plain(n, n, [&](int i, int j) { return banded(i, j) + banded(j, i); }).As(dtype);
    for (const int sides : {1, 5, 60}) {
      const Matrix b = FromHost(RandomHost(n, sides, 1, dtype));
      results.insert(results.end(), {Solve(a, b), SolveTriangular(a, b), LeastSquares(a, b)});
    }
    results.insert(results.end(), {Cholesky(a), SymmetricEigen(a).vectors, Svd(a).u});
  }
  const TestRuntime other(GetParam(), {.reuse = false}, /*seed=*/2);
  auto futures = other->Submit(results);
  for (size_t i = 0; i < results.size(); ++i) {
    const absl::StatusOr<HostMatrix> alone = Get(results[i]);
    const absl::StatusOr<HostMatrix> together = futures[i].Get(kPatience);
    ASSERT_OK(alone);
    ASSERT_OK(together);
    EXPECT_TRUE(BitEqual(*alone, *together)) << results[i];
  }
}

TEST_P(SolveTest, ANanIsFoundInAnyPartOfALargeOrSmallSystem) {
  for (const int n : {35, kLarge}) {
    const Matrix bad = MatrixFrom({{std::numeric_limits<double>::quiet_NaN()}});
    const Matrix a = Banded(n, 1, 1).As(DType::kDouble);
    const Matrix b = Uniformly(n, 70, 1);
    for (const Matrix& x :
         {Solve(ReplaceSlice(a, bad, 0, n - 1), b), Solve(a, ReplaceSlice(b, bad, n - 1, 69))})
      EXPECT_TRUE(Fails(Get(x), absl::StatusCode::kInvalidArgument, "NaN or an infinity"));
  }
}

TEST_P(SolveTest, CholeskyNamesTheMinorThatIsSingularHoweverItIsScaled) {
  for (DType dtype : kFloatTypes) {
    for (unsigned seed = 0; seed < 24; ++seed) {
      const int n = seed < 2 ? kLarge : 31;
      const Plain scales = seed % 2 == 0 ? Ones(n) : Scales(n, OrdersFor(dtype) / 2, seed);
      const std::string minor = std::to_string(n) + " of " + std::to_string(n);
      EXPECT_TRUE(Fails(Get(Cholesky(Scale(scales, GramOfGroups(n, seed), scales).As(dtype))),
                        absl::StatusCode::kInvalidArgument, minor));
    }
  }
}

TEST_P(SolveTest, CholeskyFactorsSubnormalHugeAndBadlyScaledMatrices) {
  for (DType dtype : kFloatTypes) {
    for (const int n : {3, 70}) {
      const Plain factor = Banded(n, 2, 0);
      const Plain a = Times(factor, Transposed(factor));
      const auto [tiny, huge] = ExtremesOf(dtype);
      for (const Plain& scales : {Plain(n, 1, [&](int, int) { return std::sqrt(tiny); }),
                                  Plain(n, 1, [&](int, int) { return std::sqrt(huge); }),
                                  Scales(n, OrdersFor(dtype) / 2, 9)}) {
        const Plain inverse(n, 1, [&](int i, int) { return 1 / scales(i, 0); });
        EXPECT_TRUE(Gives(Cholesky(Scale(scales, a, scales).As(dtype)), factor, inverse));
      }
    }
  }
}

TEST_P(SolveTest, TriangularSolvesNeitherOverflowNorVanishOnTheWay) {
  for (DType dtype : kFloatTypes) {
    for (const int n : {3, 70}) {
      std::vector<std::array<Plain, 2>> scalings = Scalings(n, dtype);
      for (const double scale : ExtremesOf(dtype))
        scalings.push_back({Plain(n, 1, [&](int, int) { return scale; }), Ones(n)});
      const Plain x = Integers(n, 2, 3, 10);
      for (int flags = 0; flags < 4; ++flags) {
        const TriangularOptions options = {flags < 2 ? Triangle::kLower : Triangle::kUpper,
                                           flags % 2 == 1};
        const Plain a = flags == 0 || flags == 3 ? Banded(n, 4, 0) : Banded(n, 0, 4);
        for (const auto& [rows, cols] : scalings) {
          const Plain scaled = Scale(rows, a, cols);
          const Plain given = options.transposed ? Transposed(scaled) : scaled;
          const Plain b = Scale(rows, Times(a, x), Ones(2));
          EXPECT_TRUE(Gives(SolveTriangular(given.As(dtype), b.As(dtype), options), x, cols));
        }
      }
    }
    const double huge = ExtremesOf(dtype)[1];
    EXPECT_THAT(Cells(SolveTriangular(MatrixFrom({{1, 0}, {huge, huge}}, dtype),
                                      MatrixFrom({{huge}, {0}}, dtype))),
                testing::ElementsAre(huge, -huge));
  }
}

TEST_P(SolveTest, LeastSquaresFindsAllTheGroupsBesideAnInterceptDependent) {
  for (DType dtype : kFloatTypes) {
    for (const auto [rows, groups] : {std::array{90, 30}, {2000, 30}, {8000, 2}, {200000, 3}}) {
      const Plain x(rows, groups + 1,
                    [&](int i, int j) { return j == 0 || i % groups == j - 1 ? 1 : 0; });
      EXPECT_TRUE(Fails(Get(LeastSquares(x.As(dtype), Uniformly(rows, 1, 1, dtype))),
                        absl::StatusCode::kInvalidArgument, "rank deficient"))
          << rows;
    }
  }
}

TEST_P(SolveTest, SpectraOfSubnormalAndNearlyInfiniteMatricesAreRight) {
  for (DType dtype : kFloatTypes) {
    for (const double scale : ExtremesOf(dtype)) {
      const Plain a(2, 2, [&](int i, int j) { return (i == j ? 60 : 120) * scale; });
      const auto in_units = [&](const Matrix& values) {
        std::vector<double> cells = Cells(values);
        for (double& cell : cells) cell /= scale;
        return cells;
      };
      const double tolerance = ToleranceOf(dtype);
      EXPECT_TRUE(Near(in_units(SymmetricEigen(a.As(dtype)).values), {-60, 180}, tolerance));
      EXPECT_TRUE(Near(in_units(Svd(a.As(dtype)).s), {180, 60}, tolerance));
    }
  }
}

}  // namespace
}  // namespace weir
