// Sort and TopK.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>

#include "tests/support/runtime_test.h"

namespace weir {
namespace {

using absl::StatusCode;
using testing::ElementsAre;
using testing::IsEmpty;

class SortingTest : public RuntimeTest {
 protected:
  testing::AssertionResult HasBitsOf(const Matrix& matrix, const HostMatrix& expected) {
    const absl::StatusOr<HostMatrix> actual = Get(matrix);
    if (!actual.ok()) return testing::AssertionFailure() << actual.status();
    return testing::AssertionResult(BitEqual(*actual, expected)) << *actual;
  }
};
WEIR_ON_EVERY_DEVICE(SortingTest);

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr std::array kCellTypes = {DType::kFloat, DType::kDouble, DType::kInt64};
constexpr std::array kAxes = {Axis::kAll, Axis::kEachRow, Axis::kEachCol};

struct Ranked {
  std::vector<double> values, indices;
};

// The first k of each line in a stable order, laid out as TopK's results are.
Ranked PlainRanking(const std::vector<double>& cells, int64_t length, bool down_columns, int64_t k,
                    bool descending) {
  const int64_t count = std::ssize(cells) / length;
  Ranked ranked = {std::vector<double>(count * k), std::vector<double>(count * k)};
  std::vector<int64_t> order(length);
  const int64_t step = down_columns ? count : 1;
  for (int64_t line = 0; line < count; ++line) {
    const double* first = &cells[down_columns ? line : line * length];
    std::iota(order.begin(), order.end(), 0);
    std::partial_sort(
        order.data(), order.data() + k, order.data() + length, [&](int64_t a, int64_t b) {
          if (first[a * step] == first[b * step]) return a < b;
          return descending ? first[a * step] > first[b * step] : first[a * step] < first[b * step];
        });
    for (int64_t rank = 0; rank < k; ++rank) {
      const int64_t to = down_columns ? rank * count + line : line * k + rank;
      ranked.values[to] = first[order[rank] * step];
      ranked.indices[to] = static_cast<double>(order[rank]);
    }
  }
  return ranked;
}

TEST_P(SortingTest, SortFollowsItsAxisAndOrder) {
  for (DType dtype : kCellTypes) {
    const Matrix x = MatrixFrom({{3, -1, 4}, {-5, 9, 2}}, dtype);
    EXPECT_EQ(Sort(x).shape(), x.shape());
    EXPECT_THAT(Cells(Sort(x)), ElementsAre(-5, -1, 2, 3, 4, 9));
    EXPECT_THAT(Cells(Sort(x, Axis::kEachRow)), ElementsAre(-1, 3, 4, -5, 2, 9));
    EXPECT_THAT(Cells(Sort(x, Axis::kEachCol, SortOrder::kDescending)),
                ElementsAre(3, 9, 4, -5, -1, 2));
  }
}

TEST_P(SortingTest, TopKGivesTheLargestFirstAndTiesToTheLowestIndex) {
  for (DType dtype : kCellTypes) {
    const Matrix x = MatrixFrom({{3, 7, 7}, {7, -1, 8}}, dtype);
    const TopKResult all = TopK(x, 3);
    EXPECT_EQ(all.indices.shape(), (Shape{3, 1, DType::kInt64}));
    EXPECT_THAT(Cells(all.values), ElementsAre(8, 7, 7));
    EXPECT_THAT(Cells(all.indices), ElementsAre(5, 1, 2));
    EXPECT_THAT(Cells(TopK(x, 2, Axis::kEachRow).indices), ElementsAre(1, 2, 2, 0));
    EXPECT_EQ(TopK(x, 1, Axis::kEachCol).values.shape(), (Shape{1, 3, dtype}));
    EXPECT_THAT(Cells(TopK(x, 1, Axis::kEachCol).values), ElementsAre(7, 7, 8));
  }
}

// A GPU sorts lines of up to 2,048 cells in shared memory, several at a time, and hands longer ones
// to a radix sort, which has one path for a few thousand cells and another for more.
TEST_P(SortingTest, LinesOfEveryLengthAgreeWithAStableSort) {
  int turn = 0;
  for (const auto [rows, cols] : {std::array{1, 1},
                                  {2049, 1},
                                  {700, 3},
                                  {65, 33},
                                  {2, 2048},
                                  {3, 2049},
                                  {2100, 9},
                                  {2, 16384},
                                  {1, 16385},
                                  {7001, 2}}) {
    std::vector<double> cells = CellsOf(RandomHost(rows, cols, ++turn));
    for (double& cell : cells) cell = std::floor(cell * 300);
    for (Axis axis : kAxes) {
      const Matrix x = FromHost(HostOf(rows, cols, cells, kCellTypes[turn++ % 3]));
      const bool down = axis == Axis::kEachCol;
      const int64_t length = down ? rows : axis == Axis::kEachRow ? cols : rows * cols;
      const int64_t k = (length + 1) / 2;
      SCOPED_TRACE(testing::Message() << x << " along " << static_cast<int>(axis));
      EXPECT_TRUE(
          Near(Cells(Sort(x, axis)), PlainRanking(cells, length, down, length, false).values));
      const TopKResult top = TopK(x, k, axis);
      const Ranked expected = PlainRanking(cells, length, down, k, true);
      EXPECT_TRUE(Near(Cells(top.values), expected.values));
      EXPECT_TRUE(Near(Cells(top.indices), expected.indices));
    }
  }
}

// A GPU chooses from a line of over 128 cells before it sorts: from 2,048 cells by groups if k is
// small, and with several blocks if the lines are few and the candidates many.
TEST_P(SortingTest, TopKOfAnyTypeOrderAndKAgreesWithAStableSort) {
  std::mt19937_64 random(19);
  const bool is_on_gpu = GetParam() == TestDevice::kCuda;
  std::vector<std::array<int64_t, 3>> cases = {{5, 129, 1},     {3, 129, 64},    {1100, 200, 7},
                                               {9, 2047, 3},    {9, 2048, 32},   {9, 2048, 33},
                                               {2, 5001, 2049}, {1, 40001, 900}, {3, 70001, 1},
                                               {2, 8191, 128},  {2, 8192, 129}};
  if (is_on_gpu) cases.insert(cases.end(), {{2, 1000003, 4100}, {1, 3000017, 2}, {260, 4001, 10}});
  int turn = 0;
  for (const auto [count, length, k] : cases) {
    for (int pattern = 0; pattern < (length < 1000000 ? 5 : 2); ++pattern, ++turn) {
      const bool down = random() % 3 == 0;
      const DType dtype = kAllTypes[turn % kAllTypes.count];
      std::vector<double> cells(count * length);
      for (int64_t i = 0; i < count * length; ++i) {
        const double along = static_cast<double>(down ? i / count : i % length) / length;
        const double draw = std::uniform_real_distribution(0.0, 1.0)(random);
        const double patterns[] = {draw, along, 1 - along, std::floor(draw * 3) / 3, 0.5};
        cells[i] = 250 * patterns[pattern] - (dtype == DType::kUint8 ? 0 : 240);
      }
      const HostMatrix x = HostOf(down ? length : count, down ? count : length, cells, dtype);
      const TopKResult top = TopK(FromHost(x), k, down ? Axis::kEachCol : Axis::kEachRow);
      const Ranked expected = PlainRanking(CellsOf(x), length, down, k, true);
      ASSERT_TRUE(Near(Cells(top.indices), expected.indices)) << Lineage(top.indices) << pattern;
      ASSERT_TRUE(Near(Cells(top.values), expected.values));
    }
  }
}

TEST_P(SortingTest, TopKNeedsLittleRoomBesideItsInput) {
  const TestRuntime small(GetParam(), {.device_memory = 6 << 20});
  std::vector<double> cells(1 << 20);
  cells[777777] = 2;
  cells[5] = 1;
  const Matrix x = FromHost(HostOf(1, std::ssize(cells), cells, DType::kFloat));
  EXPECT_THAT(small.Cells(TopK(x, 3).indices), ElementsAre(777777, 5, 0));
}

TEST_P(SortingTest, NanIsLargestZerosTieAndBitsAreKept) {
  for (DType dtype : kFloatTypes) {
    for (const int64_t padding : {0, 3000}) {
      const auto row = [&](std::vector<double> cells, bool pads_front) {
        cells.insert(pads_front ? cells.begin() : cells.end(), padding, -kInf);
        return HostOf(1, std::ssize(cells), cells, dtype);
      };
      const double tiny = std::numeric_limits<float>::denorm_min();
      const Matrix x = FromHost(row({0.0, -kNan, kInf, -0.0, kNan, -tiny, 0.0, tiny}, false));
      EXPECT_TRUE(HasBitsOf(Sort(x), row({-tiny, 0.0, -0.0, 0.0, tiny, kInf, -kNan, kNan}, true)));
      EXPECT_TRUE(HasBitsOf(Sort(x, Axis::kAll, SortOrder::kDescending),
                            row({-kNan, kNan, kInf, tiny, 0.0, -0.0, 0.0, -tiny}, false)));
      EXPECT_THAT(Cells(TopK(x, 8).indices), ElementsAre(1, 4, 2, 7, 0, 3, 6, 5));
    }
  }
}

TEST_P(SortingTest, Int64IsComparedExactly) {
  constexpr int64_t kMost = std::numeric_limits<int64_t>::max();
  constexpr int64_t kLeast = std::numeric_limits<int64_t>::min();
  const Matrix x =
      FromHost(HostMatrix::Dense<int64_t>(1, 5, {kMost - 1, kLeast + 1, kMost, kLeast, 0}));
  EXPECT_TRUE(HasBitsOf(
      Sort(x), HostMatrix::Dense<int64_t>(1, 5, {kLeast, kLeast + 1, 0, kMost - 1, kMost})));
  EXPECT_THAT(Cells(TopK(x, 5).indices), ElementsAre(2, 0, 4, 1, 3));
}

TEST_P(SortingTest, EmptyMatricesAndAZeroKGiveNoCells) {
  for (Axis axis : kAxes) {
    for (const auto [rows, cols] : {std::array{0, 0}, {0, 5}, {5, 0}}) {
      EXPECT_THAT(Cells(Sort(Uniformly(rows, cols, 1), axis)), IsEmpty());
      EXPECT_THAT(Cells(TopK(Uniformly(rows, cols, 1), 0, axis).values), IsEmpty());
    }
    EXPECT_THAT(Cells(TopK(Uniformly(2, 3, 1), 0, axis).indices), IsEmpty());
  }
  EXPECT_THAT(Cells(TopK(Uniformly(0, 5, 1), 2, Axis::kEachRow).indices), IsEmpty());
}

TEST(SortingShapeTest, ABadKOrTooManyCellsIsRefused) {
  const auto refused = [](const Matrix& matrix, std::string_view text) {
    EXPECT_TRUE(Fails(matrix.status(), StatusCode::kInvalidArgument, text));
  };
  refused(TopK(Fill(3, 4, 0), 4, Axis::kEachCol).values,
          "TopK(3x4 double): k is 4, and must be from 0 to 3");
  refused(TopK(Fill(3, 4, 0), -1).indices, "k is -1");
  refused(Sort(Fill(1 << 16, 1 << 15, 0)), "at most 2^31 - 1 cells");
  refused(TopK(Fill(1 << 16, 1 << 15, 0), 1).values, "at most 2^31 - 1 cells");
  EXPECT_OK(TopK(Fill(1 << 16, 1 << 15, 0), 10, Axis::kEachRow).values.status());
  refused(TopK(Fill(1 << 16, 1 << 15, 0), 1 << 14, Axis::kEachRow).values, "fewer than 2^30");
}

}  // namespace
}  // namespace weir
