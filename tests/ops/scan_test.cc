// CumSum, CumProduct, CumMin and CumMax.

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>

#include "tests/support/runtime_test.h"

namespace weir {
namespace {

using absl::StatusCode;
using testing::Each;
using testing::ElementsAre;

class ScanTest : public RuntimeTest {};
WEIR_ON_EVERY_DEVICE(ScanTest);

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr std::array kAxes = {Axis::kAll, Axis::kEachRow, Axis::kEachCol};
constexpr std::array kScans = {CumSum, CumProduct, CumMin, CumMax};

template <typename Combine>
std::vector<double> PlainScan(std::vector<double> cells, int64_t cols, Axis axis, Combine combine) {
  const int64_t back = axis == Axis::kEachCol ? cols : 1;
  for (int64_t i = back, count = std::ssize(cells); i < count; ++i) {
    if (axis != Axis::kEachRow || i % cols != 0) cells[i] = combine(cells[i - back], cells[i]);
  }
  return cells;
}

// Whole numbers from -5 to 5, whose sums are exact in any order.
std::vector<double> SmallNumbers(int64_t count) {
  std::vector<double> cells(count);
  for (int64_t i = 0; i < count; ++i)
    cells[i] = static_cast<double>(i * 2654435761 % 1000003 % 11 - 5);
  return cells;
}

TEST_P(ScanTest, EachScanFollowsItsAxis) {
  for (DType dtype : kFloatTypes) {
    const Matrix x = MatrixFrom({{3, 1, 4}, {-1, 5, 2}}, dtype);
    EXPECT_EQ(CumSum(x).shape(), x.shape());
    EXPECT_THAT(Cells(CumSum(x)), ElementsAre(3, 4, 8, 7, 12, 14));
    EXPECT_THAT(Cells(CumSum(x, Axis::kEachRow)), ElementsAre(3, 4, 8, -1, 4, 6));
    EXPECT_THAT(Cells(CumSum(x, Axis::kEachCol)), ElementsAre(3, 1, 4, 2, 6, 6));
    EXPECT_THAT(Cells(CumProduct(x)), ElementsAre(3, 3, 12, -12, -60, -120));
    EXPECT_THAT(Cells(CumMin(x, Axis::kEachRow)), ElementsAre(3, 1, 1, -1, -1, -1));
    EXPECT_THAT(Cells(CumMax(x, Axis::kEachCol)), ElementsAre(3, 1, 4, 3, 5, 4));
  }
}

// On a GPU a thread takes 8 cells, a warp 256 and a block 2,048, with columns 32 abreast. The CPU
// takes 65,536, with columns 512 abreast.
TEST_P(ScanTest, SumsCrossEveryTileEdge) {
  for (const auto [rows, cols] : {std::array{1, 1},
                                  {700, 3},
                                  {3, 700},
                                  {65, 33},
                                  {9, 257},
                                  {2, 2048},
                                  {3, 2049},
                                  {2049, 1},
                                  {4200, 17},
                                  {130, 515}}) {
    const std::vector<double> cells = SmallNumbers(int64_t{rows} * cols);
    const Matrix x =
        FromHost(HostOf(rows, cols, cells, rows % 2 == 0 ? DType::kDouble : DType::kFloat));
    for (Axis axis : kAxes) {
      EXPECT_TRUE(Near(Cells(CumSum(x, axis)), PlainScan(cells, cols, axis, std::plus())))
          << x << " along " << static_cast<int>(axis);
    }
  }
}

TEST_P(ScanTest, ProductsAndExtremesCrossTileEdges) {
  constexpr int64_t kRows = 2100;
  constexpr int64_t kCols = 33;
  std::vector<double> cells = SmallNumbers(kRows * kCols);
  for (size_t i = 0; i < cells.size(); ++i) cells[i] *= static_cast<double>(i);
  std::vector<double> factors = CellsOf(RandomHost(kRows, kCols, 1));
  for (double& factor : factors) factor = std::copysign(1 + factor * factor / 65536, factor);
  for (const auto& [axis, dtype] :
       {std::pair{Axis::kAll, DType::kDouble}, {Axis::kEachCol, DType::kFloat}}) {
    const Matrix x = FromHost(HostOf(kRows, kCols, cells, dtype));
    EXPECT_TRUE(Near(Cells(CumMin(x, axis)), PlainScan(cells, kCols, axis, std::ranges::min)));
    EXPECT_TRUE(Near(Cells(CumMax(x, axis)), PlainScan(cells, kCols, axis, std::ranges::max)));
    const HostMatrix y = HostOf(kRows, kCols, factors, dtype);
    EXPECT_TRUE(Near(Cells(CumProduct(FromHost(y), axis)),
                     PlainScan(CellsOf(y), kCols, axis, std::multiplies()),
                     dtype == DType::kFloat ? 1e-7 : 1e-11));
  }
}

// Long enough that the totals of a GPU's tiles need several tiles themselves.
TEST_P(ScanTest, FloatsAreCarriedInDouble) {
  constexpr int64_t kCount = 2048 * 2048 + 5;
  const Matrix sums = CumSum(Fill(kCount, 1, 0.1, DType::kFloat));
  const Matrix exact = Cast(Sequence(kCount, 1) * static_cast<double>(0.1F), DType::kFloat);
  EXPECT_EQ(Scalar(Max(Abs(sums - exact))), 0);
}

TEST_P(ScanTest, NanSpreadsToTheEndOfItsLineAndNoFurther) {
  constexpr int64_t kCols = 2500;
  for (const int64_t position : {0, 2047, 2499}) {
    std::vector<double> cells(2 * kCols);
    cells[position] = kNan;
    const Matrix x = FromHost(HostOf(2, kCols, cells));
    std::fill(cells.begin() + position, cells.begin() + kCols, kNan);
    for (const auto scan : kScans) EXPECT_TRUE(Near(Cells(scan(x, Axis::kEachRow)), cells));
  }
}

TEST_P(ScanTest, InfinitiesAndSignedZerosAreKept) {
  EXPECT_TRUE(Near(Cells(CumSum(MatrixFrom({{1, kInf, 1, -kInf}}))), {1, kInf, kInf, kNan}));
  EXPECT_TRUE(Near(Cells(CumProduct(MatrixFrom({{-2, kInf, 0}}))), {-2, -kInf, kNan}));
  EXPECT_THAT(Cells(CumMax(Uniformly(1, 3, -kInf))), Each(-kInf));
  for (const auto scan : kScans) {
    EXPECT_EQ(Scalar(1 / scan(MatrixFrom({{-0.0}}), Axis::kAll)), -kInf);
  }
}

TEST_P(ScanTest, AProductOverflowsOnlyWhereItsOwnValueDoes) {
  EXPECT_EQ(Scalar(Max(CumProduct(Sequence(70000)))), 0);
  EXPECT_THAT(Cells(CumProduct(MatrixFrom({{0x1p900, 0x1p900, 0x1p-1000, 0x1p-1000, 0x1p-874}}))),
              ElementsAre(0x1p900, kInf, 0x1p800, 0x1p-200, 0x1p-1074));
}

TEST_P(ScanTest, ResultsRepeatBitForBit) {
  const Matrix x = FromHost(RandomHost(30000, 5, 2));
  const TestRuntime other(GetParam());
  for (Axis axis : kAxes) {
    const auto first = Get(CumSum(x, axis));
    const auto second = other.Get(CumSum(x, axis));
    ASSERT_OK(first);
    ASSERT_OK(second);
    EXPECT_TRUE(BitEqual(*first, *second));
  }
}

TEST_P(ScanTest, ARowHasTheSameBitsAloneAndAmongOthers) {
  for (const int64_t cols : {5, 37, 300, 1000, 140000}) {
    const std::vector<double> cells = CellsOf(RandomHost(17, cols, 1));
    std::vector<double> thirds(cells.size());
    std::ranges::transform(cells, thirds.begin(), [](double cell) { return cell / 3; });
    const std::vector<double> all =
        Cells(CumSum(FromHost(HostOf(17, cols, thirds)), Axis::kEachRow));
    for (const int64_t row : {1, 16}) {
      const auto part = [&](const std::vector<double>& of) {
        return std::vector(of.begin() + row * cols, of.begin() + (row + 1) * cols);
      };
      const Matrix alone = FromHost(HostOf(1, cols, part(thirds)));
      EXPECT_TRUE(Near(Cells(CumSum(alone, Axis::kEachRow)), part(all))) << cols;
    }
  }
}

TEST_P(ScanTest, EmptyMatricesStayEmpty) {
  for (const auto [rows, cols] : {std::array{0, 0}, {0, 5}, {5, 0}}) {
    for (const auto scan : kScans) {
      for (Axis axis : kAxes)
        EXPECT_THAT(Cells(scan(Uniformly(rows, cols, 1), axis)), testing::IsEmpty());
    }
  }
}

}  // namespace
}  // namespace weir
