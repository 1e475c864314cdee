// Diag, GatherRows, ScatterRows, ReplaceSlice and OneHot.

#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "tests/support/runtime_test.h"

namespace weir {
namespace {

using absl::StatusCode;
using testing::ElementsAre;
using testing::IsEmpty;

class IndexingTest : public RuntimeTest {};
WEIR_ON_EVERY_DEVICE(IndexingTest);

constexpr std::array kCellTypes = {DType::kFloat, DType::kDouble, DType::kInt64};

Matrix IndexColumn(std::vector<int64_t> indices) {
  const int64_t count = std::ssize(indices);
  return FromHost(HostMatrix::Dense(count, 1, std::move(indices)));
}

// Each cell is its row-major position.
Matrix Numbered(int64_t rows, int64_t cols, DType dtype) {
  return Reshape(Sequence(rows * cols, 0, 1, dtype), rows, cols);
}

TEST_P(IndexingTest, DiagSpreadsAVectorAndPicksFromAMatrix) {
  for (DType dtype : kCellTypes) {
    const Matrix row = MatrixFrom({{1, 2, 3}}, dtype);
    EXPECT_THAT(Cells(Diag(row)), ElementsAre(1, 0, 0, 0, 2, 0, 0, 0, 3));
    EXPECT_THAT(Cells(Diag(Transpose(row))), ElementsAre(1, 0, 0, 0, 2, 0, 0, 0, 3));
    EXPECT_THAT(Cells(Diag(MatrixFrom({{7}}, dtype))), ElementsAre(7));
    EXPECT_THAT(Cells(Diag(Numbered(2, 4, dtype))), ElementsAre(0, 5));
    EXPECT_THAT(Cells(Diag(Numbered(4, 2, dtype))), ElementsAre(0, 3));
    EXPECT_EQ(Diag(Numbered(2, 4, dtype)).shape(), (Shape{2, 1, dtype}));
  }
  const HostMatrix column = RandomHost(300, 1, 1);
  EXPECT_TRUE(Near(Cells(Diag(Diag(FromHost(column)))), CellsOf(column)));
}

TEST_P(IndexingTest, ReplaceSliceChangesOnlyThePatchOfACopy) {
  for (DType dtype : kCellTypes) {
    const Matrix x = MatrixFrom({{1, 2, 3}, {4, 5, 6}, {7, 8, 9}}, dtype);
    const Matrix patch = MatrixFrom({{-1, -2}, {-3, -4}}, dtype);
    EXPECT_THAT(Cells(ReplaceSlice(x, patch, 0, 1)), ElementsAre(1, -1, -2, 4, -3, -4, 7, 8, 9));
    EXPECT_THAT(Cells(ReplaceSlice(x, patch, 1, 0)), ElementsAre(1, 2, 3, -1, -2, 6, -3, -4, 9));
    EXPECT_THAT(Cells(ReplaceSlice(x, Slice(x, {0, 1}), 2, 0)),
                ElementsAre(1, 2, 3, 4, 5, 6, 1, 2, 3));
    EXPECT_THAT(Cells(x), ElementsAre(1, 2, 3, 4, 5, 6, 7, 8, 9));
  }
}

TEST_P(IndexingTest, GatherRowsRepeatsAndReordersRowsOfAnyWidth) {
  std::vector<int64_t> indices(300);
  for (int64_t i = 0; i < std::ssize(indices); ++i) indices[i] = i * i % 37;
  for (DType dtype : kCellTypes) {
    for (const int64_t cols : {1, 2, 3, 4, 130}) {
      std::vector<double> expected;
      for (int64_t index : indices) {
        for (int64_t col = 0; col < cols; ++col)
          expected.push_back(static_cast<double>(index * cols + col));
      }
      EXPECT_TRUE(
          Near(Cells(GatherRows(Numbered(37, cols, dtype), IndexColumn(indices))), expected));
    }
  }
}

TEST_P(IndexingTest, GatherRowsReadsAViewThatIsNotAligned) {
  const Matrix x = Reshape(Slice(Numbered(9, 1, DType::kFloat), {1, 9}), 2, 4);
  EXPECT_THAT(Cells(GatherRows(x, Transpose(IndexColumn({1, 0})))),
              ElementsAre(5, 6, 7, 8, 1, 2, 3, 4));
}

TEST_P(IndexingTest, GatherRowsReachesARowThatFloatCannotNumber) {
  constexpr int64_t kRow = 16'777'217;
  const Matrix x = Cast(Sequence(kRow + 2, -kRow, 1, DType::kInt64), DType::kFloat);
  EXPECT_THAT(Cells(GatherRows(x, IndexColumn({kRow, kRow - 1, kRow + 1}))), ElementsAre(0, -1, 1));
}

TEST_P(IndexingTest, ScatterRowsWritesTheLastRowForEachIndexIntoACopy) {
  for (const DType dtype : {DType::kUint8, DType::kHalf, DType::kBFloat16, DType::kInt32,
                            DType::kFloat, DType::kInt64, DType::kDouble}) {
    // A GPU checks a long list in another way.
    for (const auto [cols, count] : {std::array<int64_t, 2>{1, 20000}, {3, 30}, {16, 300}}) {
      const auto random = [&](int64_t rows, uint64_t seed) {
        std::vector<double> cells = CellsOf(RandomHost(rows, cols, seed));
        for (double& cell : cells) cell = std::floor((cell + 1) * 50);
        return cells;
      };
      const std::vector<double> before = random(37, 1);
      const std::vector<double> rows = random(count, 2);
      std::vector<double> indices(count);
      std::vector<double> after = before;
      for (int64_t i = 0; i < count; ++i) {
        indices[i] = static_cast<double>(i * i % 37);
        std::copy_n(&rows[i * cols], cols, &after[i * i % 37 * cols]);
      }
      const Matrix x = FromHost(HostOf(37, cols, before, dtype));
      const Matrix list =
          FromHost(HostOf(1, count, indices, cols == 3 ? DType::kInt32 : DType::kInt64));
      EXPECT_EQ(Cells(ScatterRows(x, list, FromHost(HostOf(count, cols, rows, dtype)))), after);
      EXPECT_EQ(Cells(x), before);
    }
  }
  EXPECT_THAT(
      Cells(ScatterRows(ToSparse(Eye(2)), IndexColumn({0}), ToSparse(MatrixFrom({{0, 5}})))),
      ElementsAre(0, 5, 0, 1));
}

TEST_P(IndexingTest, ScatterRowsRunsInPanels) {
  const TestRuntime small(GetParam(), {.device_memory = 256 << 10});
  const HostMatrix x = RandomHost(20000, 4, 1);
  const auto scatter = [&](int64_t last) {
    return ScatterRows(FromHost(x), IndexColumn({12345, 0, 12345, last}),
                       Numbered(4, 4, DType::kDouble));
  };
  std::vector<double> expected = CellsOf(x);
  for (const auto [row, first] : {std::array{0, 4}, {12345, 8}, {19999, 12}})
    std::iota(&expected[row * size_t{4}], &expected[row * size_t{4}] + 4, first);
  EXPECT_EQ(small.Cells(scatter(19999)), expected);
  EXPECT_TRUE(Fails(small.Get(scatter(20000)), StatusCode::kInvalidArgument,
                    "index 20000 at position 3 is outside [0, 20000)"));
}

TEST_P(IndexingTest, OneHotMarksOneClassInEachRow) {
  for (DType dtype : kCellTypes) {
    EXPECT_THAT(Cells(OneHot(IndexColumn({2, 0, 2}), 3, dtype)),
                ElementsAre(0, 0, 1, 1, 0, 0, 0, 0, 1));
    EXPECT_THAT(Cells(OneHot(IndexColumn({7, 2}), 8, dtype)),
                ElementsAre(0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 1, 0, 0, 0, 0, 0));
  }
  const Matrix diagonal = OneHot(Sequence(300, 0, 1, DType::kInt64), 300);
  EXPECT_EQ(Scalar(Max(Abs(diagonal - Eye(300)))), 0);
}

TEST_P(IndexingTest, TheFirstBadIndexIsNamedAndNeverFollowed) {
  using Limits = std::numeric_limits<int64_t>;
  for (const int64_t bad :
       {int64_t{4}, int64_t{-1}, int64_t{1} << 32, Limits::max(), Limits::min()}) {
    for (const size_t count : {3000, 40000}) {  // A GPU checks a short list in another way.
      std::vector<int64_t> values(count, 3);
      values[700] = bad;
      values[701] = values[956] = values.back() = 99;
      const Matrix indices = IndexColumn(values);
      const std::string text =
          "index " + std::to_string(bad) + " at position 700 is outside [0, 4)";
      EXPECT_TRUE(
          Fails(Get(GatherRows(Uniformly(4, 3, 1), indices)), StatusCode::kInvalidArgument, text));
      EXPECT_TRUE(Fails(Get(OneHot(indices, 4)), StatusCode::kInvalidArgument, text));
      EXPECT_TRUE(Fails(Get(ScatterRows(Uniformly(4, 3, 1), indices, Fill(indices.rows(), 3, 2))),
                        StatusCode::kInvalidArgument, text));
    }
  }
}

TEST_P(IndexingTest, ABadIndexFailsItsDependentsAloneAndIsNotCached) {
  const Matrix x = MatrixFrom({{1, 2}, {3, 4}});
  const Matrix bad = GatherRows(x, IndexColumn({2}));
  for (int attempt = 0; attempt < 2; ++attempt) {
    auto futures = runtime()->Submit(
        {Sum(bad), GatherRows(x, Cast(bad, DType::kInt64)), GatherRows(x, IndexColumn({1}))});
    EXPECT_TRUE(
        Fails(futures[0].Get(kPatience), StatusCode::kInvalidArgument, "GatherRows: index 2"));
    EXPECT_TRUE(
        Fails(futures[1].Get(kPatience), StatusCode::kInvalidArgument, "GatherRows: index 2"));
    EXPECT_OK(futures[2].Get(kPatience));
  }
}

TEST_P(IndexingTest, EmptyMatricesGoThrough) {
  for (const auto [rows, cols] : {std::array{0, 0}, {0, 5}, {5, 0}}) {
    const Matrix x = Uniformly(rows, cols, 1);
    const Matrix none = Uniformly(rows, cols, 0, DType::kInt64);
    for (const Matrix& result : {Diag(x), ReplaceSlice(x, x, 0, 0), GatherRows(x, none),
                                 OneHot(none, 3), OneHot(none, 0)}) {
      EXPECT_THAT(Cells(result), IsEmpty()) << result;
    }
    EXPECT_EQ(Scalar(Sum(ReplaceSlice(Uniformly(5, 5, 1), x, 5 - rows, 5 - cols))), 25);
  }
  EXPECT_THAT(Cells(GatherRows(Uniformly(5, 0, 1), IndexColumn({4}))), IsEmpty());
  EXPECT_THAT(Cells(ScatterRows(Uniformly(2, 1, 7), IndexColumn({}), Uniformly(0, 1, 1))),
              ElementsAre(7, 7));
  for (const Matrix& result :
       {GatherRows(Uniformly(5, 0, 1), IndexColumn({5})),
        GatherRows(Uniformly(0, 5, 1), IndexColumn({0})), OneHot(IndexColumn({0}), 0),
        ScatterRows(Uniformly(0, 5, 1), IndexColumn({0}), Uniformly(1, 5, 1))}) {
    EXPECT_TRUE(Fails(Get(result), StatusCode::kInvalidArgument, "at position 0")) << result;
  }
}

TEST(IndexingShapeTest, BadShapesAndTypesAreRefused) {
  const auto refused = [](const Matrix& matrix, std::string_view text) {
    EXPECT_TRUE(Fails(matrix.status(), StatusCode::kInvalidArgument, text));
  };
  const Matrix x = Fill(3, 4, 1);
  refused(GatherRows(x, Fill(2, 1, 0)),
          "GatherRows(3x4 double, 2x1 double): the indices must be int64");
  refused(OneHot(Fill(2, 2, 0, DType::kInt64), 3), "one row or one column");
  refused(OneHot(IndexColumn({0}), -1), "negative");
  refused(ScatterRows(x, IndexColumn({0}), Fill(2, 4, 0)),
          "a row, as wide as the matrix, for each");
  refused(ScatterRows(x, IndexColumn({0}), Fill(1, 3, 0)),
          "a row, as wide as the matrix, for each");
  refused(ScatterRows(x, IndexColumn({0}), Fill(1, 4, 0, DType::kFloat)), "the cell types differ");
  refused(ScatterRows(x, Fill(1, 1, 0), Fill(1, 4, 0)), "the indices must be int64");
  refused(ReplaceSlice(x, Fill(2, 2, 0), 2, 0), "does not fit at row 2, column 0");
  refused(ReplaceSlice(x, Fill(2, 2, 0), 0, -1), "does not fit");
  refused(ReplaceSlice(x, Fill(2, 2, 0), 0, std::numeric_limits<int64_t>::max()), "does not fit");
  refused(ReplaceSlice(x, Fill(1, 1, 0, DType::kFloat), 0, 0), "the cell types differ");
  refused(Diag(Fill(int64_t{1} << 40, 1, 0)), "past the limit");
}

}  // namespace
}  // namespace weir
