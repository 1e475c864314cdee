// The operators of data work. Expected values come from plain loops, or from SciPy.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>
#include <random>

#include "tests/support/runtime_test.h"

namespace weir {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using Doubles = std::vector<double>;

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr absl::StatusCode kInvalid = absl::StatusCode::kInvalidArgument;

class DataTest : public RuntimeTest {
 protected:
  Doubles Counted(Future<Matrix> future) {
    const absl::StatusOr<Matrix> matrix = future.Get(kPatience);
    EXPECT_OK(matrix);
    return matrix.ok() ? Cells(*matrix) : Doubles();
  }
};
WEIR_ON_EVERY_DEVICE(DataTest);

Matrix Column(const Doubles& cells, DType dtype = DType::kDouble) {
  return FromHost(HostOf(std::ssize(cells), 1, cells, dtype));
}
Matrix Ids(const Doubles& cells) { return Column(cells, DType::kInt32); }

// From 0 up to `limit`.
Doubles WholeNumbers(int64_t count, int64_t limit, uint64_t seed) {
  std::mt19937_64 random(seed);
  Doubles numbers(count);
  for (double& number : numbers) number = static_cast<double>(random() % limit);
  return numbers;
}

TEST_P(DataTest, SpecialFunctionsKeepTheirRelativeAccuracy) {
  struct Case {
    Matrix (*function)(const Matrix&);
    Doubles points, values;
  };
  const std::vector<Case> cases = {
      {IsInf, {-kInf, kInf, kNan, 0, 3e38, -1}, {1, 1, 0, 0, 0, 0}},
      {Expm1,
       {-kInf, kInf, kNan, 0, 0x1p-60, 1},
       {-1, kInf, kNan, 0, 0x1p-60, std::numbers::e - 1}},
      {Softplus,
       {-kInf, 1000, kNan, 0, -50, 2},
       {0, 1000, kNan, std::numbers::ln2, 1.9287498479639178e-22, 2.1269280110429727}},
      {Lgamma,
       {0, -3, kNan, 1, -0.5, 101},
       {kInf, kInf, kNan, 0, 1.2655121234846454, 363.73937555556347}},
      {NormalCdf,
       {-kInf, kInf, kNan, 0, -12, 1.5},
       {0, 1, kNan, 0.5, 1.776482112077653e-33, 0.9331927987311419}},
      {NormalQuantile, {0, 1, kNan, -1, 2, 0.5}, {-kInf, kInf, kNan, kNan, kNan, 0}},
      {NormalQuantile,
       {0x1p-120, 0x1p-20, 0.0625, 0.25, 0.5 + 0x1p-20, 1 - 0x1p-20},
       {-12.626696560491395, -4.763001034267814, -1.5341205443525463, -0.6744897501960817,
        2.390507006295574e-06, 4.763001034267814}}};
  for (const DType dtype : kFloatTypes) {
    for (const auto& [function, points, values] : cases) {
      const Matrix result = function(Column(points, dtype));
      const Doubles actual = Cells(result);
      ASSERT_EQ(actual.size(), values.size());
      for (size_t i = 0; i < values.size(); ++i) {
        const double unit = std::isnormal(values[i]) ? values[i] : 1;
        EXPECT_TRUE(
            Near({actual[i] / unit}, {values[i] / unit}, dtype == DType::kFloat ? 2e-6 : 1e-13))
            << result << " at " << points[i];
      }
    }
  }
}

TEST_P(DataTest, ArgSortIsStableWithNanLast) {
  const Matrix x = MatrixFrom({{3, kNan, 3}, {-5, 9, 2}});
  EXPECT_THAT(Cells(ArgSort(x)), ElementsAre(3, 5, 0, 2, 4, 1));
  EXPECT_THAT(Cells(ArgSort(x, Axis::kEachCol)), ElementsAre(1, 1, 1, 0, 0, 0));
  EXPECT_THAT(Cells(ArgSort(x, Axis::kEachRow, SortOrder::kDescending)),
              ElementsAre(1, 0, 2, 1, 2, 0));
  EXPECT_THAT(Cells(ArgSort(Column({}))), IsEmpty());

  const Doubles cells = WholeNumbers(20'000, 50, 1);
  Doubles order(cells.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](double i) { return cells[static_cast<size_t>(i)]; });
  EXPECT_EQ(Cells(ArgSort(Ids(cells))), order);
}

TEST_P(DataTest, GatherAlongChecksEachIndexAgainstItsLine) {
  const Matrix x = MatrixFrom({{1, 2, 3}, {4, 5, 6}});
  const Matrix indices = MatrixFrom({{2, 0}, {1, 1}}, DType::kInt32);
  EXPECT_THAT(Cells(GatherAlong(x, indices)), ElementsAre(3, 1, 5, 5));
  EXPECT_THAT(Cells(GatherAlong(x, indices, Axis::kAll)), ElementsAre(3, 1, 2, 2));
  EXPECT_THAT(Cells(GatherAlong(x, Transpose(Ids({1, 0, 1})), Axis::kEachCol)),
              ElementsAre(4, 2, 6));
  EXPECT_TRUE(
      Fails(Get(GatherAlong(x, Ids({3, 0}))), kInvalid, "index 3 at position 0 is outside [0, 3)"));
  EXPECT_TRUE(Fails(GatherAlong(x, Ids({0, 0, 0})).status(), kInvalid, "as long as the matrix"));
  EXPECT_TRUE(Fails(GatherAlong(x, x).status(), kInvalid, "double is not taken"));
}

TEST_P(DataTest, TrianglesDropWhateverIsOutsideThem) {
  const Matrix x = MatrixFrom({{1, 2, kNan}, {4, 5, 6}});
  EXPECT_THAT(Cells(LowerTriangle(x)), ElementsAre(1, 0, 0, 4, 5, 0));
  EXPECT_THAT(Cells(LowerTriangle(x, -1)), ElementsAre(0, 0, 0, 4, 0, 0));
  EXPECT_TRUE(Near(Cells(UpperTriangle(x, 1)), {0, 2, kNan, 0, 0, 6}));
  EXPECT_THAT(Cells(UpperTriangle(Fill(0, 3, 1))), IsEmpty());
}

TEST_P(DataTest, QuantilesInterpolateBetweenRanks) {
  const HostMatrix host = RandomHost(3, 1000, 1);
  const Matrix x = FromHost(host);
  for (const double q : {0.0, 0.1, 0.5, 0.99}) {
    Doubles cells = CellsOf(host);
    Doubles expected;
    for (auto row = cells.begin(); row != cells.end(); row += 1000) {
      std::sort(row, row + 1000);
      const auto below = static_cast<int>(q * 999);
      expected.push_back(std::lerp(row[below], row[below + 1], q * 999 - below));
    }
    EXPECT_TRUE(Near(Cells(Quantile(x, q, Axis::kEachRow)), expected, 1e-15)) << q;
  }
}

TEST_P(DataTest, MedianOfLongColumnsWithTies) {
  constexpr int64_t kRows = 100'001;
  const Doubles cells = WholeNumbers(2 * kRows, 5000, 1);
  Doubles expected;
  for (const int col : {0, 1}) {
    Doubles column(kRows);
    for (int64_t i = 0; i < kRows; ++i) column[i] = cells[2 * i + col];
    std::ranges::sort(column);
    expected.push_back(column[kRows / 2]);
  }
  EXPECT_EQ(Cells(Median(FromHost(HostOf(kRows, 2, cells, DType::kFloat)), Axis::kEachCol)),
            expected);
}

TEST_P(DataTest, QuantilesAtTheEdges) {
  const Matrix x = MatrixFrom({{1, kInf, -1e308, 1}, {kNan, kInf, 1e308, 4}});
  EXPECT_TRUE(Near(Cells(Median(x, Axis::kEachCol)), {kNan, kInf, 0, 2.5}));
  EXPECT_TRUE(std::isnan(Scalar(Quantile(x, 0))));
  EXPECT_EQ(Scalar(Median(Ids({7, 1, 2, 9}))), 4.5);
  EXPECT_TRUE(std::isnan(Scalar(Median(Column({})))));
  EXPECT_TRUE(Fails(Quantile(x, kNan).status(), kInvalid, "q must be from 0 to 1"));
}

TEST_P(DataTest, GroupsMatchAPlainLoop) {
  constexpr int64_t kCols = 4;
  for (const auto& [rows, groups] : {std::pair(50, 1), {300, 257}, {40'000, 1000}}) {
    const Doubles ids = WholeNumbers(rows, groups, 1);
    const Doubles cells = WholeNumbers(rows * kCols, 100, 2);
    Doubles counts(groups);
    Doubles sums(groups * kCols);
    Doubles least(sums.size(), kInf);
    Doubles most(sums.size(), -kInf);
    for (const double id : ids) ++counts[static_cast<size_t>(id)];
    for (size_t i = 0; i < cells.size(); ++i) {
      const size_t to = static_cast<size_t>(ids[i / kCols]) * kCols + i % kCols;
      sums[to] += cells[i];
      least[to] = std::min(least[to], cells[i]);
      most[to] = std::max(most[to], cells[i]);
    }
    Doubles means = sums;
    for (size_t i = 0; i < means.size(); ++i) means[i] /= counts[i / kCols];

    const Matrix x = FromHost(HostOf(rows, kCols, cells, DType::kFloat));
    const Matrix by = Column(ids, groups == 1 ? DType::kInt32 : DType::kInt64);
    EXPECT_EQ(Cells(GroupCount(by, groups)), counts);
    EXPECT_EQ(Cells(GroupSum(x, by, groups)), sums);
    EXPECT_EQ(Cells(GroupMin(x, by, groups)), least);
    EXPECT_EQ(Cells(GroupMax(x, by, groups)), most);
    EXPECT_TRUE(Near(Cells(GroupMean(x, by, groups)), means, 1e-7));
  }
  EXPECT_EQ(runtime().Steps("GatherRows"), 0);
}

TEST_P(DataTest, GroupsAtTheEdges) {
  const Matrix x = Column({1, 2, 3});
  EXPECT_THAT(Cells(GroupSum(Column({}), Ids({}), 2)), ElementsAre(0, 0));
  EXPECT_THAT(Cells(GroupCount(Ids({}), 0)), IsEmpty());
  EXPECT_TRUE(Fails(Get(GroupSum(x, Ids({0, 2, -1}), 2)), kInvalid,
                    "index 2 at position 1 is outside [0, 2)"));
  EXPECT_TRUE(Fails(GroupSum(x, Ids({0}), 2).status(), kInvalid, "an id for each row"));
  EXPECT_TRUE(Fails(GroupMax(x, x, 2).status(), kInvalid, "GroupMax(3x1 double): double is not"));
  EXPECT_TRUE(Fails(GroupCount(Ids({0}), -1).status(), kInvalid, "from 0 to 2^31 - 1 groups"));
}

TEST_P(DataTest, ContingencyTableCountsPairs) {
  const Matrix rows = Ids({1, 0, 1, 1});
  EXPECT_THAT(Cells(ContingencyTable(rows, Ids({2, 0, 2, 1}), 2, 3)),
              ElementsAre(1, 0, 0, 0, 1, 2));
  EXPECT_TRUE(Fails(Get(ContingencyTable(rows, Ids({0, 3, 0, 0}), 2, 3)), kInvalid,
                    "index 3 at position 1"));
  EXPECT_TRUE(
      Fails(ContingencyTable(rows, rows, 1 << 16, 1 << 16).status(), kInvalid, "2^31 - 1 cells"));
}

TEST_P(DataTest, FilterRowsKeepsTheirOrder) {
  const Matrix x = MatrixFrom({{1, 2}, {3, 4}, {5, 6}});
  EXPECT_THAT(Counted(runtime()->FilterRows(x, Column({kNan, 0, 0.5}))), ElementsAre(1, 2, 5, 6));
  EXPECT_THAT(Counted(runtime()->FilterRows(x, Column({0, 0, 0}))), IsEmpty());
  EXPECT_TRUE(Fails(runtime()->FilterRows(x, Column({1})).Get(), kInvalid, "a cell for each row"));
}

TEST_P(DataTest, UniqueKeepsOneNanAndOneZero) {
  const Matrix x = MatrixFrom({{2, kNan, 0, -1}, {-0.0, 2, kNan, kInf}});
  EXPECT_TRUE(Near(Counted(runtime()->Unique(x)), {-1, 0, 2, kInf, kNan}));
  EXPECT_THAT(Counted(runtime()->Unique(Column({7}))), ElementsAre(7));
  EXPECT_THAT(Counted(runtime()->Unique(Column({}))), IsEmpty());
  EXPECT_TRUE(Fails(runtime()->Unique(x + Column({1, 2, 3})).Get(), kInvalid, "each side must be"));
}

TEST_P(DataTest, RecurrenceMatchesAPlainLoop) {
  for (const auto& [rows, cols] : {std::pair(1, 1), {16, 17}, {5000, 3}}) {
    const HostMatrix factors = RandomHost(rows, cols, 1);
    const HostMatrix terms = RandomHost(rows, cols, 2);
    const Doubles a = CellsOf(factors);
    for (const Axis axis : {Axis::kAll, Axis::kEachRow, Axis::kEachCol}) {
      Doubles y = CellsOf(terms);
      const int back = axis == Axis::kEachCol ? cols : 1;
      for (int i = back; i < rows * cols; ++i) {
        if (axis != Axis::kEachRow || i % cols != 0) y[i] += a[i] * y[i - back];
      }
      EXPECT_TRUE(
          Near(Cells(LinearRecurrence(FromHost(factors), FromHost(terms), axis)), y, 1e-14));
    }
  }
}

TEST_P(DataTest, RecurrenceCarriesValuesThroughEveryLevel) {
  Doubles expected(5000);
  std::iota(expected.begin(), expected.end(), 1);
  const Matrix ones = Uniformly(5000, 1, 1, DType::kFloat);
  EXPECT_EQ(Cells(LinearRecurrence(Fill(1, 1, 1, DType::kFloat), ones)), expected);
}

TEST_P(DataTest, RecurrenceSurvivesHugeProductsAndRestartsAtZero) {
  Doubles factors(100, 1e300);
  Doubles terms(100);
  terms[70] = kNan;
  factors[73] = 0;
  Doubles expected(100);
  std::fill_n(expected.begin() + 70, 3, kNan);
  EXPECT_TRUE(Near(Cells(LinearRecurrence(Column(factors), Column(terms))), expected));
  EXPECT_THAT(Cells(LinearRecurrence(Column({}), Column({}))), IsEmpty());
  EXPECT_TRUE(Fails(LinearRecurrence(Column({1, 2}), Column({1})).status(), kInvalid, "each side"));
  EXPECT_TRUE(Fails(LinearRecurrence(Ids({1}), Ids({1})).status(), kInvalid, "int32 is not taken"));
}

TEST_P(DataTest, QrGivesOrthonormalColumnsAndATriangle) {
  for (const DType dtype : kFloatTypes) {
    for (const auto& [rows, cols] : {std::pair(1, 1), {200, 40}, {5, 9}}) {
      const HostMatrix a = RandomHost(rows, cols, 1, dtype);
      const QrResult factors = Qr(FromHost(a));
      const Doubles q = Cells(factors.q);
      const Doubles r = Cells(factors.r);
      const int k = std::min(rows, cols);
      ASSERT_EQ(std::ssize(q) + std::ssize(r), k * (rows + cols));
      Doubles product(a.shape().cells());
      Doubles gram(static_cast<size_t>(k) * k);
      for (int j = 0; j < k; ++j) {
        EXPECT_GT(r[j * cols + j], 0);
        for (int col = 0; col < j; ++col) EXPECT_EQ(r[j * cols + col], 0);
        gram[j * k + j] -= 1;
        for (int i = 0; i < rows; ++i) {
          for (int col = 0; col < cols; ++col)
            product[i * cols + col] += q[i * k + j] * r[j * cols + col];
          for (int col = 0; col < k; ++col) gram[j * k + col] += q[i * k + j] * q[i * k + col];
        }
      }
      const double tolerance = dtype == DType::kFloat ? 2e-5 : 1e-13;
      EXPECT_TRUE(Near(product, CellsOf(a), tolerance));
      EXPECT_TRUE(Near(gram, Doubles(gram.size()), tolerance));
    }
  }
}

TEST_P(DataTest, QrAtTheEdges) {
  EXPECT_TRUE(Near(Cells(Qr(MatrixFrom({{3e300, 0}, {4e300, 0}})).r), {5e300, 0, 0, 0}, 1e-15));
  EXPECT_THAT(Cells(Qr(Column({})).q), IsEmpty());
  EXPECT_TRUE(Fails(Get(Qr(Column({1, kNan})).r), kInvalid, "NaN or an infinity"));
}

TEST_P(DataTest, LogDetHasTheSignAndNeverOverflows) {
  for (const DType dtype : kFloatTypes) {
    const LogDetResult result = SignedLogDet(MatrixFrom({{1, 2, 3}, {4, 5, 6}, {7, 8, 10}}, dtype));
    EXPECT_EQ(Scalar(result.sign), -1);
    EXPECT_NEAR(Scalar(result.log_abs), std::log(3), dtype == DType::kFloat ? 1e-5 : 1e-14);
  }
  EXPECT_NEAR(Scalar(LogDet(MatrixFrom({{1e308, 1e308}, {-1e308, 1e308}}))),
              std::numbers::ln2 + 2 * std::log(1e308), 1e-12);
  EXPECT_TRUE(std::isnan(Scalar(LogDet(MatrixFrom({{0, 1}, {1, 0}})))));
  EXPECT_EQ(Scalar(LogDet(MatrixFrom({{0, 1}, {0, 2}}))), -kInf);
  EXPECT_EQ(Scalar(LogDet(FromHost(HostOf(0, 0, {})))), 0);
  EXPECT_TRUE(Fails(Get(LogDet(Column({kInf}))), kInvalid, "NaN or an infinity"));
  EXPECT_TRUE(Fails(LogDet(Column({1, 2})).status(), kInvalid, "must be square"));
}

TEST_P(DataTest, SparseOperandsGiveTheValuesOfDenseOnes) {
  const Matrix x = FromHost(HostMatrix::Triplets<double>(2, 2, {0, 1}, {1, 0}, {3, 4}));
  EXPECT_THAT(Cells(NormalCdf(x * 100)), ElementsAre(0.5, 1, 1, 0.5));
  EXPECT_THAT(Cells(GroupSum(x, Ids({0, 0}), 1)), ElementsAre(4, 3));
  EXPECT_THAT(Cells(GatherAlong(x, Ids({1, 1}))), ElementsAre(3, 0));
  EXPECT_THAT(Cells(LowerTriangle(x)), ElementsAre(0, 0, 4, 0));
  EXPECT_THAT(Counted(runtime()->FilterRows(x, Column({0, 1}))), ElementsAre(4, 0));
}

// On the CPU alone, since a GPU would compile each expression for each type.
TEST(DataTypesTest, EveryCellTypeGivesTheSameValues) {
  const TestRuntime runtime(TestDevice::kCpu);
  const auto cells_of = [&](Future<Matrix> future) {
    return runtime.Cells(future.Get(kPatience).value());
  };
  for (const DType dtype : kAllTypes) {
    SCOPED_TRACE(Name(dtype));
    const Matrix x = MatrixFrom({{3, 1}, {0, 3}}, dtype);
    EXPECT_THAT(runtime.Cells(IsInf(x)), ElementsAre(0, 0, 0, 0));
    EXPECT_THAT(runtime.Cells(ArgSort(x)), ElementsAre(2, 1, 0, 3));
    EXPECT_THAT(runtime.Cells(UpperTriangle(x, 1)), ElementsAre(0, 1, 0, 0));
    EXPECT_THAT(runtime.Cells(Quantile(x, 0.25, Axis::kEachCol)), ElementsAre(0.75, 1.5));
    EXPECT_THAT(runtime.Cells(GroupMean(x, Ids({0, 0}), 1)), ElementsAre(1.5, 2));
    EXPECT_THAT(cells_of(runtime->Unique(x)), ElementsAre(0, 1, 3));
    EXPECT_THAT(cells_of(runtime->FilterRows(x, Column({0, 2}, dtype))), ElementsAre(0, 3));
    if (!IsFloating(dtype)) continue;
    EXPECT_THAT(runtime.Cells(LinearRecurrence(x, x)), ElementsAre(3, 4, 0, 3));
    EXPECT_TRUE(Near(runtime.Cells(NormalQuantile(NormalCdf(-x))), {-3, -1, 0, -3}, 1e-2));
  }
}

TEST_P(DataTest, ATightBudgetChangesNoBit) {
  TestRuntime tight(GetParam(), {.device_memory = 4 << 20});
  const Matrix x = FromHost(RandomHost(8000, 100, 1));
  for (const Matrix& result :
       {ArgSort(x, Axis::kEachRow), Median(x, Axis::kEachRow),
        LinearRecurrence(x, x, Axis::kEachRow), GroupSum(x, Ids(WholeNumbers(8000, 50, 1)), 50)}) {
    EXPECT_EQ(tight.Cells(result), Cells(result)) << result;
  }
}

}  // namespace
}  // namespace weir
