// Reverse, and with it what any operator gets from its OpDef alone.

#include "gmock/gmock.h"
#include "tests/support/runtime_test.h"

namespace weir {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::vector<double> Reversed(const HostMatrix& x, Axis axis) {
  std::vector<double> cells;
  for (int64_t i = 0; i < x.rows(); ++i) {
    for (int64_t j = 0; j < x.cols(); ++j) {
      cells.push_back(x.at(axis == Axis::kEachRow ? i : x.rows() - 1 - i,
                           axis == Axis::kEachCol ? j : x.cols() - 1 - j));
    }
  }
  return cells;
}

constexpr Axis kAxes[] = {Axis::kEachRow, Axis::kEachCol, Axis::kAll};

class ReverseTest : public RuntimeTest {};
WEIR_ON_EVERY_DEVICE(ReverseTest);

TEST_P(ReverseTest, TurnsEachRowOrEachColumnOrBoth) {
  for (const DType dtype : {DType::kFloat, DType::kDouble, DType::kInt64}) {
    const Matrix x = MatrixFrom({{1, 2, 3}, {4, 5, 6}}, dtype);
    EXPECT_THAT(Cells(Reverse(x, Axis::kEachRow)), ElementsAre(3, 2, 1, 6, 5, 4));
    EXPECT_THAT(Cells(Reverse(x, Axis::kEachCol)), ElementsAre(4, 5, 6, 1, 2, 3));
    EXPECT_THAT(Cells(Reverse(x)), ElementsAre(6, 5, 4, 3, 2, 1));
  }
  EXPECT_THAT(Cells(Reverse(ToSparse(MatrixFrom({{0, 2, 0, 0}})))), ElementsAre(0, 0, 2, 0));
}

TEST_P(ReverseTest, TakesAnyShapeAndAlignment) {
  for (const auto& [rows, cols] : {std::pair(0, 3), {3, 0}, {1, 1}, {301, 1}, {37, 8}, {5, 1027}}) {
    const Matrix x = Slice(FromHost(RandomHost(rows + 1, cols, 1, DType::kFloat)), {1, rows + 1});
    const HostMatrix cells = *Get(x);
    for (const Axis axis : kAxes) EXPECT_EQ(Cells(Reverse(x, axis)), Reversed(cells, axis)) << x;
  }
}

TEST_P(ReverseTest, PrintsAndIsPriced) {
  const Matrix turned = Reverse(Uniformly(100, 10, 1), Axis::kEachRow);
  EXPECT_THAT(Lineage(turned), HasSubstr("%1 = Reverse(%0) each row: 100x10 double"));
  EXPECT_THAT(runtime()->Explain(turned), HasSubstr("Reverse (16000 bytes)"));
}

TEST_P(ReverseTest, IsReplayed) {
  for (int seed = 0; seed < 8; ++seed) {
    const HostMatrix x = RandomHost(4, 6, seed);
    EXPECT_EQ(Cells(Reverse(FromHost(x))), Reversed(x, Axis::kAll));
  }
  EXPECT_GT(runtime()->stats().replays, 0);
}

TEST_P(ReverseTest, RunsPastTheBudget) {
  const TestRuntime small(GetParam(), {.device_memory = size_t{1} << 20});
  const HostMatrix x = RandomHost(9001, 33, 1);
  for (const Axis axis : kAxes)
    EXPECT_EQ(small.Cells(Reverse(FromHost(x), axis)), Reversed(x, axis));
}

TEST_P(ReverseTest, RunsOnLargePartsWithoutBuildingTheirBind) {
  const HostMatrix base = RandomHost(1 << 16, 66, 1);
  const HostMatrix added = RandomHost(3, 66, 2);
  const Matrix turned = Reverse(RBind({FromHost(base), FromHost(added)}), Axis::kEachRow);
  const Matrix last = Slice(turned, {base.rows(), turned.rows()});
  EXPECT_THAT(runtime()->Explain(last), HasSubstr("Reverse (3168 bytes)"));
  EXPECT_EQ(Cells(last), Reversed(added, Axis::kEachRow));
}

}  // namespace
}  // namespace weir
