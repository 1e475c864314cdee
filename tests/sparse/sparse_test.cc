// Building sparse matrices, the rules for their zeros, and sizes that no dense matrix could have.

#include <cmath>
#include <numeric>
#include <random>

#include "tests/support/runtime_test.h"

namespace weir {
namespace {

using absl::StatusCode;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

// `step` apart along the diagonal, from the top left.
Matrix Diagonal(int64_t size, int64_t step, double value) {
  std::vector<int64_t> places;
  for (int64_t i = 0; i < size; i += step) places.push_back(i);
  return FromHost(
      HostMatrix::Triplets(size, size, places, places, std::vector(places.size(), value)));
}

TEST(HostSparseTest, RowsAreSortedAndDuplicatesAdded) {
  for (const HostMatrix& matrix :
       {HostMatrix::Csr<double>(2, 5, {0, 3, 4}, {4, 1, 4, 4}, {2, 5, 3, 7}),
        HostMatrix::Triplets<double>(2, 5, {0, 1, 0, 0}, {4, 4, 1, 4}, {2, 7, 5, 3})}) {
    EXPECT_THAT(matrix.values<double>(), ElementsAre(5, 5, 7));
    EXPECT_THAT(CellsOf(matrix), ElementsAre(0, 5, 0, 0, 5, 0, 0, 0, 0, 7));
  }
}

TEST(HostSparseTest, BadIndicesAreRefused) {
  const auto refused = [](const HostMatrix& matrix, std::string_view text) {
    return Fails(FromHost(matrix).status(), StatusCode::kInvalidArgument, text);
  };
  EXPECT_TRUE(refused(HostMatrix::Csr<double>(1, 5, {0, 1}, {5}, {1}),
                      "column 5 of entry 0 is outside [0, 5)"));
  EXPECT_TRUE(
      refused(HostMatrix::Csr<double>(3, 5, {0, 2, 1, 2}, {0, 1}, {1, 1}), "decrease from 2 to 1"));
  EXPECT_TRUE(refused(HostMatrix::Csr<double>(1, 5, {1, 1}, {0}, {1}), "must run from 0 to 1"));
  EXPECT_TRUE(refused(HostMatrix::Csr<double>(2, 5, {0, 1}, {0}, {1}), "2 rows need 3 offsets"));
  EXPECT_TRUE(refused(HostMatrix::Triplets<double>(2, 5, {-1}, {0}, {1}), "row -1 of entry 0"));
  EXPECT_TRUE(refused(HostMatrix::Triplets<double>(2, 5, {0}, {}, {1}), "1 values and 0 columns"));
  EXPECT_TRUE(Fails(HostMatrix::Triplets<double>(int64_t{1} << 44, 1, {}, {}, {}).status(),
                    StatusCode::kResourceExhausted, "do not fit"));
}

TEST(HostSparseTest, AnEmptyMatrixHasOnlyItsOffsets) {
  EXPECT_EQ(HostMatrix::Triplets<double>(3, 1000000, {}, {}, {}).shape().bytes(),
            4 * sizeof(int32_t));
}

class SparseTest : public RuntimeTest {};
WEIR_ON_EVERY_DEVICE(SparseTest);

TEST_P(SparseTest, ImplicitZerosCount) {
  const Matrix s =
      FromHost(HostMatrix::Csr<double>(2, 3, {0, 2, 5}, {0, 2, 0, 1, 2}, {-1, -2, -3, -4, -5}));
  EXPECT_THAT(Cells(Max(s, Axis::kEachRow)), ElementsAre(0, -3));
  EXPECT_THAT(Cells(ArgMax(s, Axis::kEachRow)), ElementsAre(1, 0));
  EXPECT_TRUE(Near(Cells(Exp(Slice(s, {0, 1}))), {std::exp(-1), 1, std::exp(-2)}, 1e-15));
}

TEST_P(SparseTest, AZeroOfASparseMatrixAbsorbsNanFusedOrNot) {
  const Matrix s = FromHost(HostMatrix::Csr<double>(2, 2, {0, 2, 3}, {0, 1, 1}, {0, 2, 3}));
  const Matrix d = MatrixFrom({{NAN, 4}, {INFINITY, NAN}});
  for (const bool fusion : {true, false}) {
    const TestRuntime runtime(GetParam(), {.reuse = false, .fusion = fusion});
    EXPECT_TRUE(Near(runtime.Cells(s * (d + 1)), {0, 10, 0, NAN}));
    EXPECT_TRUE(Near(runtime.Cells(ToSparse(d) * s + d * s), {0, 16, 0, NAN}));
    EXPECT_TRUE(Near(runtime.Cells(Sum(s / d, Axis::kEachRow)), {0.5, NAN}));
    EXPECT_TRUE(Near(runtime.Cells(Exp(s * d * 0)), {1, 1, 1, NAN}));
  }
}

TEST_P(SparseTest, OperatorsOnNoCellsGiveWhatDenseOnesDo) {
  const auto empty = [](int64_t rows, int64_t cols) {
    return FromHost(HostMatrix::Triplets<double>(rows, cols, {}, {}, {}));
  };
  for (const Matrix& product :
       {MatMul(empty(5, 0), empty(0, 4)), MatMul(empty(5, 0), Fill(0, 4, 1)),
        MatMul(Fill(5, 0, 1), empty(0, 4))}) {
    EXPECT_EQ(Cells(product), std::vector<double>(20));
  }
  EXPECT_EQ(Scalar(Sum(empty(0, 5))), 0);
  EXPECT_TRUE(Fails(Get(Max(empty(5, 0))), StatusCode::kInvalidArgument, "no cells"));
}

TEST_P(SparseTest, TheSquareOfAFullMatrixFitsTwoGibibytes) {
  if (GetParam() == TestDevice::kChecked) GTEST_SKIP() << "it would only repeat the CPU's work";
  const TestRuntime runtime(GetParam(), {.device_memory = size_t{2} << 30});
  const Matrix ones = ToSparse(Fill(1500, 1500, 1));
  const absl::StatusOr<HostMatrix> square = runtime.Get(MatMul(ones, ones));
  ASSERT_OK(square);
  EXPECT_EQ(square->shape().entries, 1500 * 1500);
  EXPECT_EQ(std::ranges::count(square->values<double>(), 1500), 1500 * 1500);
}

TEST_P(SparseTest, IndicesWidenPastThirtyTwoBits) {
  constexpr int64_t kFar = (int64_t{1} << 33) + 5;
  const Matrix s =
      FromHost(HostMatrix::Triplets<double>(2, kFar + 1, {0, 1, 1}, {kFar, 7, kFar}, {2, -1, 3}));
  const Matrix t = FromHost(HostMatrix::Triplets<double>(2, kFar + 1, {0}, {kFar - 1}, {9}));
  const absl::StatusOr<HostMatrix> both = Get(RBind({s * 2 + t, s}));
  ASSERT_OK(both);
  EXPECT_EQ(both->shape().index_bytes(), 8);
  EXPECT_THAT(both->values<double>(), ElementsAre(9, 4, -2, 6, 2, -1, 3));
  EXPECT_EQ(both->at(3, kFar), 3);
  EXPECT_THAT(Cells(ArgMax(s, Axis::kEachRow)), Each(kFar));
  EXPECT_THAT(Cells(Slice(s + t, {0, 2}, {kFar - 1, kFar + 1})), ElementsAre(9, 2, 0, 3));
}

TEST_P(SparseTest, OneLongRowAmongEmptyOnesIsAddedUpWhole) {
  constexpr int64_t kSize = 100000;
  std::vector<int64_t> columns(kSize);
  std::iota(columns.begin(), columns.end(), 0);
  const Matrix s = FromHost(HostMatrix::Triplets(kSize, kSize, std::vector<int64_t>(kSize, 777),
                                                 columns, std::vector<double>(kSize, 1)));
  const Matrix v = Uniformly(kSize, 3, 2);
  const auto row = [&](const Matrix& result) { return Cells(Slice(result, {776, 779})); };
  EXPECT_THAT(row(Sum(s * 2, Axis::kEachRow)), ElementsAre(0, 2 * kSize, 0));
  EXPECT_THAT(row(Max(MatMul(s * MatMul(v, Transpose(v)), v), Axis::kEachRow)),
              ElementsAre(0, 24 * kSize, 0));
}

// On a GPU, the larger has so many tiles that a kernel of its own finds their first rows.
TEST_P(SparseTest, RowsOfEveryLengthAreRightWhereverTilesCutThem) {
  constexpr int64_t kCols = 40000;
  constexpr std::array<int64_t, 12> kLengths = {0, 1, 2, 5, 16, 63, 64, 511, 512, 513, 1500, kCols};
  std::mt19937_64 random(1);
  for (const size_t least : {100000, 1500000}) {
    std::vector<int64_t> offsets = {0};
    std::vector<int64_t> columns;
    std::vector<double> values, products, scaled_sums, largest, scales;
    const auto add_row = [&](int64_t length) {
      const double scale = scales.emplace_back(1 + random() % 5);
      const int64_t peak = length > 0 ? static_cast<int64_t>(random() % length) : 0;
      products.push_back(0);
      scaled_sums.push_back(0);
      largest.push_back(static_cast<double>(length > 0 ? kCols - length + peak : 0));
      for (int64_t i = 0; i < length; ++i) {
        const int64_t col = columns.emplace_back(kCols - length + i);
        const double value = values.emplace_back(i == peak ? 9 : 1 + random() % 8);
        products.back() += value * static_cast<double>(col);
        scaled_sums.back() += value * scale;
      }
      offsets.push_back(std::ssize(columns));
    };
    while (columns.size() < least) {
      const int64_t length = kLengths[random() % kLengths.size()];
      for (uint64_t more = random() % (1 + 2000 / (length + 1)) + 1; more > 0; --more)
        add_row(length);
    }
    const int64_t rows = std::ssize(scales);
    const Matrix s = FromHost(HostMatrix::Csr(rows, kCols, offsets, columns, values));
    const Matrix scale = FromHost(HostOf(rows, 1, scales));
    std::vector<double> ramp(kCols);
    std::iota(ramp.begin(), ramp.end(), 0);
    EXPECT_TRUE(Near(Cells(MatMul(s, FromHost(HostOf(kCols, 1, ramp)))), products, 0));
    EXPECT_TRUE(Near(Cells(ArgMax(s, Axis::kEachRow)), largest, 0));
    EXPECT_TRUE(Near(Cells(Sum(s * scale, Axis::kEachRow)), scaled_sums, 0));
    const Matrix stored = runtime()->Materialize(s * (2 * scale));
    EXPECT_TRUE(Near(Cells(Sum(stored, Axis::kEachRow) / 2), scaled_sums, 0));
  }
}

// On a GPU, each width has another kernel, or another number of launches.
TEST_P(SparseTest, ProductsOfEveryWidthAreRightWhereverTilesCutTheRows) {
  constexpr int64_t kCols = 1200;
  std::vector<int64_t> offsets = {0};
  std::vector<int64_t> columns;
  std::vector<float> values;
  for (const int64_t length : {3, 0, 1200, 1, 33, 700, 0, 0, 5, 129, 2}) {
    for (int64_t i = 0; i < length; ++i) {
      columns.push_back(kCols - length + i);
      values.push_back(static_cast<float>(1 + columns.size() % 7));
    }
    offsets.push_back(std::ssize(columns));
  }
  const int64_t rows = std::ssize(offsets) - 1;
  const Matrix s = FromHost(HostMatrix::Csr(rows, kCols, offsets, columns, values));
  for (const int64_t width : {2, 3, 4, 7, 8, 12, 33, 260}) {
    std::vector<double> factor(kCols * width);
    for (size_t i = 0; i < factor.size(); ++i) factor[i] = static_cast<double>(i % 31);
    std::vector<double> expected(rows * width);
    for (int64_t cell = 0; cell < rows * width; ++cell) {
      for (int64_t i = offsets[cell / width]; i < offsets[cell / width + 1]; ++i)
        expected[cell] += values[i] * factor[columns[i] * width + cell % width];
    }
    for (const DType dtype : kFloatTypes) {
      const Matrix product = MatMul(Cast(s, dtype), FromHost(HostOf(kCols, width, factor, dtype)));
      EXPECT_TRUE(Near(Cells(product), expected)) << width;
    }
  }
}

// More strips of columns than a grid's second side can count.
TEST_P(SparseTest, ADenseMatrixOfMillionsOfRowsMultipliesASparseOne) {
  if (GetParam() == TestDevice::kChecked) GTEST_SKIP() << "it would only repeat the CPU's work";
  constexpr int64_t kRows = 65535 * 64 + 3;
  const Matrix x = CBind({Sequence(kRows, 0, 1), Fill(kRows, 1, 1)});
  const Matrix s = FromHost(HostMatrix::Triplets<double>(2, 1, {0, 1}, {0, 0}, {2, 5}));
  const absl::StatusOr<HostMatrix> product = Get(MatMul(x, s));
  ASSERT_OK(product);
  const absl::Span<const double> cells = product->values<double>();
  int64_t wrong = 0;
  for (int64_t row = 0; row < kRows; ++row)
    wrong += cells[row] != static_cast<double>(2 * row + 5) ? 1 : 0;
  EXPECT_EQ(wrong, 0);
}

TEST_P(SparseTest, AnOuterProductIsEvaluatedAtTheEntriesAlone) {
  constexpr int64_t kSize = 200000;
  const TestRuntime runtime(GetParam(), {.device_memory = 64 << 20});
  const Matrix s = Diagonal(kSize, 10, 6);
  const Matrix u = Uniformly(kSize, 4, 0.5);
  const Matrix fit = MatMul(u, Transpose(u));
  const Matrix loss = Sum(NotEqual(s, 0) * Pow(s - fit, 2));
  EXPECT_THAT(runtime->Explain(loss), testing::Not(HasSubstr("200000x200000 double")));
  EXPECT_EQ(runtime.Scalar(loss), 25.0 * kSize / 10);
  EXPECT_EQ(runtime.Scalar(Sum(MatMul(s / (fit + 1), u))), 6.0 * kSize / 10);
  EXPECT_EQ(runtime.Scalar(Sum(Diag(s))), 6.0 * kSize / 10);
}

TEST_P(SparseTest, ADenseCopyShowsInThePlanAndIsNamedIfItCannotFit) {
  const TestRuntime runtime(GetParam(), {.device_memory = 1 << 20});
  EXPECT_THAT(runtime->Explain(Sort(Diagonal(9, 1, 1))), HasSubstr("step 1: ToDense"));
  EXPECT_THAT(runtime->Explain(Sum(Exp(Diagonal(9, 1, 1)))),
              HasSubstr("step 1: fused ToDense, Exp, Sum"));
  EXPECT_TRUE(Fails(runtime.Get(CumSum(Diagonal(2000, 9, 1))), StatusCode::kResourceExhausted,
                    "a dense copy of a 2000x2000 sparse double matrix"));
  EXPECT_EQ(runtime.Scalar(Sum(Diagonal(600, 2, 1) + 1)), 600 * 600 + 300);  // In panels.
}

TEST_P(SparseTest, AHeldValueMayMeetTheOperatorThatItCameFrom) {
  const Matrix s = Diagonal(3, 1, -2);
  const Matrix held = runtime()->Materialize(Abs(s));
  EXPECT_OK(runtime()->TrimCache().Get(kPatience));
  const Matrix result = Sum((held + 1) * Abs(s));
  EXPECT_EQ(runtime()->Submit(result, {.reuse = false}).Get(kPatience)->at(0, 0), 18);
}

TEST_P(SparseTest, LoopsTakeLinearWorkAndMergeOnlyPatternsThatDiffer) {
  constexpr int kTurns = 100;
  const TestRuntime runtime(GetParam(), {.reuse = false, .fusion = false});
  const Matrix step = Diagonal(12, 3, 1);
  Matrix x = Diagonal(12, 2, 1);
  Matrix y = x;
  for (int turn = 1; turn <= kTurns; ++turn) y = runtime->Materialize(y * 0.5 + Abs(y) * 0.5);
  EXPECT_EQ(runtime.Scalar(Sum(y)), 6);
  EXPECT_EQ(runtime.Steps("SparseUnion"), 0);
  for (int turn = 1; turn <= kTurns; ++turn) {
    x = x + step;
    ASSERT_EQ(runtime.Scalar(Sum(x)), 6 + 4 * turn);
  }
  EXPECT_LT(runtime.Steps("SparseUnion"), 6 * kTurns);
}

TEST_P(SparseTest, AProductOfWideMatricesFindsItsColumns) {
  const Matrix s = Diagonal(600000, 1000, 3);
  EXPECT_EQ(Scalar(Sum(MatMul(s, s) * s)), 27 * 600);
}

TEST_P(SparseTest, CompactPicksTheSmallerFormat) {
  const auto compact = [&](const Matrix& x) { return *runtime()->Compact(x).Get(kPatience); };
  EXPECT_TRUE(compact(Eye(20)).is_sparse());
  EXPECT_EQ(Cells(compact(Eye(20))), Cells(Eye(20)));
  EXPECT_FALSE(compact(ToSparse(Fill(20, 20, 1))).is_sparse());
  EXPECT_FALSE(compact(Eye(20, DType::kInt64)).is_sparse());
}

TEST_P(SparseTest, AFailedOperandNeverReachesAKernelAsIndices) {
  const Matrix bad = GatherRows(Diagonal(50, 1, 1), Fill(50, 1, 50, DType::kInt64));
  for (const Matrix& result :
       {MatMul(bad, bad), Transpose(bad) + bad, Exp(bad), MatMul(bad, Fill(50, 2, 1))}) {
    EXPECT_TRUE(Fails(Get(result), StatusCode::kInvalidArgument, "index 50"));
  }
}

}  // namespace
}  // namespace weir
