#include <array>
#include <functional>
#include <numeric>
#include <random>

#include "tests/sequences/helpers.h"

namespace weir::sequences {
namespace {

using absl::StatusCode;
using testing::ElementsAre;

constexpr std::array kReductions = {SegmentSum, SegmentMean, SegmentMax, SegmentMin};
constexpr size_t kSmallBudget = 1 << 20;

int64_t Total(const std::vector<int64_t>& lengths) {
  return std::reduce(lengths.begin(), lengths.end());
}

std::vector<double> RandomIds(int64_t count, int64_t limit) {
  std::mt19937_64 random(count);
  std::vector<double> ids(count);
  for (double& id : ids) id = static_cast<double>(random() % limit);
  return ids;
}

Matrix IdsOf(const std::vector<double>& ids, DType dtype = DType::kInt32) {
  return FromHost(HostOf(std::ssize(ids), 1, ids, dtype));
}

// Sums of floats are carried in double, so only cells that cancel show the order of their addition.
Matrix TableOf(int64_t rows, int64_t cols, DType dtype) {
  std::vector<double> cells = CellsOf(RandomHost(rows, cols, 1));
  const bool has_range = dtype != DType::kHalf && IsFloating(dtype);
  for (size_t i = 0; i < cells.size(); ++i) {
    const bool is_huge = has_range && i / cols % 3 == 0;
    cells[i] = is_huge             ? std::copysign(0x1p60, cells[i])
               : IsFloating(dtype) ? cells[i]
                                   : 120 * (cells[i] + 1);
  }
  return FromHost(HostOf(rows, cols, cells, dtype));
}

class BagsTest : public RuntimeTest {};
WEIR_ON_EVERY_DEVICE(BagsTest);

TEST_P(BagsTest, GathersWeighsAndReducesInOneStep) {
  const Matrix table = MatrixFrom({{1, 2}, {10, 20}, {100, 200}}, DType::kUint8);
  const Matrix rows = Cast(GatherRows(table, Transpose(IdsOf({2, 0, 2, 1}))), DType::kFloat);
  const Matrix weights = MatrixFrom({{1}, {0.5}, {2}, {-1}}, DType::kFloat);
  const Matrix offsets = OffsetsOf({3, 0, 1});
  EXPECT_THAT(Cells(SegmentSum(rows * weights, offsets)), ElementsAre(300.5, 601, 0, 0, -10, -20));
  EXPECT_THAT(Cells(SegmentSum(weights * rows, offsets)), ElementsAre(300.5, 601, 0, 0, -10, -20));
  EXPECT_THAT(Cells(SegmentMax(rows, offsets)), ElementsAre(100, 200, -kInf, -kInf, 10, 20));
  EXPECT_THAT(runtime()->stats().operators, ElementsAre(testing::Key("GatherRows+SegmentMax"),
                                                        testing::Key("GatherRows+SegmentSum")));
}

TEST_P(BagsTest, OtherWorkBetweenIsNotTakenForWeights) {
  const Matrix table = MatrixFrom({{1, 2}, {10, 20}});
  const Matrix rows = GatherRows(table, IdsOf({1, 0}));
  const Matrix column = MatrixFrom({{2}, {3}});
  const Matrix offsets = OffsetsOf({2});
  EXPECT_THAT(Cells(SegmentSum(rows + column, offsets)), ElementsAre(16, 27));
  EXPECT_THAT(Cells(SegmentSum(rows * Transpose(column), offsets)), ElementsAre(22, 66));
  EXPECT_THAT(Cells(SegmentSum(rows * 2, offsets)), ElementsAre(22, 44));
  EXPECT_THAT(Cells(SegmentSum(GatherRows(table, IdsOf({1})) * column, offsets)),
              ElementsAre(50, 100));
  EXPECT_THAT(Cells(SegmentSum(GatherRows(column, IdsOf({1, 0})) * table, offsets)),
              ElementsAre(23, 46));
}

TEST_P(BagsTest, HasTheBitsOfStoredRows) {
  constexpr std::array kTypes = {DType::kFloat,  DType::kHalf,  DType::kBFloat16, DType::kUint8,
                                 DType::kDouble, DType::kInt32, DType::kInt64};
  const std::vector<int64_t> lengths = {0, 1, 32, 33, 0, 256, 257, 7, 513, 2100, 5, 90, 0};
  std::mt19937_64 random(1);
  int round = 0;
  for (const int64_t cols : {1, 3, 6, 16, 17, 40, 64, 100, 129, 264, 8, 2, 72, 31}) {
    const DType stored = kTypes[round % 7];
    const DType weighted = round < 7 ? DType::kFloat : kTypes[random() % 5];
    const DType reduced = round % 3 == 2 ? kTypes[random() % 7] : weighted;
    const Matrix wider = TableOf(500, cols + (round % 4 == 1 ? 3 : 0), stored);
    const Matrix table = Slice(wider, {0, 500}, {wider.cols() - cols, wider.cols()});
    const Matrix ids = IdsOf(RandomIds(Total(lengths), 500), kTypes[5 + round % 2]);
    Matrix x = Cast(GatherRows(table, ids), weighted);
    if (round % 5 < 3)
      x = x * Cast(FloorDivide(TableOf(ids.rows(), 1, DType::kUint8), 80), weighted);
    x = Cast(x, reduced);
    const auto reduce = kReductions[round++ % 6 % 4];
    const Matrix bags = reduce(x, OffsetsOf(lengths));
    EXPECT_THAT(runtime()->Explain(bags), testing::HasSubstr("GatherRows+Segment"));
    EXPECT_TRUE(BitEqual(Get(bags).value(),
                         Get(reduce(FromHost(Get(x).value()), OffsetsOf(lengths))).value()))
        << Lineage(bags);
  }
}

TEST_P(BagsTest, ABagHasTheSameBitsInAnyCompany) {
  const Matrix table = TableOf(300, 24, DType::kFloat);
  const Matrix ids = IdsOf(RandomIds(5000, 300));
  for (const int64_t length : {20, 100, 3000}) {
    const std::vector<double> alone =
        Cells(SegmentSum(GatherRows(table, Slice(ids, {301, 301 + length})), OffsetsOf({length})));
    std::vector<int64_t> lengths = {301, length, 4699 - length};
    for (const int empty : {0, 1000}) {
      lengths.resize(3 + empty);
      EXPECT_EQ(RowsIn(Cells(SegmentSum(GatherRows(table, ids), OffsetsOf(lengths))), 24, {1, 2}),
                alone);
    }
  }
}

TEST_P(BagsTest, TheFirstBadIdIsNamedBeforeAnyBadOffset) {
  const Matrix table = TableOf(10, 4, DType::kFloat);
  for (const int64_t count : {9, 9000}) {
    std::vector<double> ids = RandomIds(count, 10);
    EXPECT_TRUE(Fails(Get(SegmentSum(GatherRows(table, IdsOf(ids)), OffsetsOf({1, 2}))),
                      StatusCode::kInvalidArgument,
                      "SegmentSum: offset 3 at position 2 is the last"));
    ids.back() = 10;
    ids[count / 2] = -0x1p40;
    for (const int64_t second : {count - 1, count}) {
      EXPECT_TRUE(Fails(
          Get(SegmentSum(GatherRows(table, IdsOf(ids, DType::kInt64)), OffsetsOf({1, second}))),
          StatusCode::kInvalidArgument,
          "index -1099511627776 at position " + std::to_string(count / 2) + " is outside [0, 10)"));
    }
  }
  EXPECT_TRUE(Fails(Get(SegmentSum(GatherRows(Slice(table, {0, 0}), IdsOf({0})), OffsetsOf({1}))),
                    StatusCode::kInvalidArgument, "outside [0, 0)"));
  EXPECT_TRUE(
      Fails(Get(SegmentSum(GatherRows(Slice(table, {0, 10}, {0, 0}), IdsOf({10})), OffsetsOf({1}))),
            StatusCode::kInvalidArgument, "outside [0, 10)"));
  EXPECT_THAT(Cells(SegmentSum(GatherRows(table, IdsOf({})), OffsetsOf({0}))),
              ElementsAre(0, 0, 0, 0));
}

TEST_P(BagsTest, OtherLengthsNeedNoPlanAndOtherCountsNoCompilation) {
  const Matrix table = runtime()->Materialize(Uniformly(100000, 64, 1, DType::kFloat));
  ASSERT_OK(runtime()->Ready(table).Get(kPatience));
  const auto check = [&](const std::vector<int64_t>& lengths) {
    const Matrix ids = IdsOf(RandomIds(Total(lengths), table.rows()));
    EXPECT_THAT(RowsIn(Cells(SegmentSum(GatherRows(table, ids), OffsetsOf(lengths))), 64, {0, 1}),
                testing::Each(lengths[0]));
  };
  for (int64_t first = 0; first < 4; ++first) check({first, 700 - first});
  const RuntimeStats before = runtime()->stats();
  for (int64_t first = 1; first < 8; ++first) check({first * 100, 700 - first * 100});
  EXPECT_EQ(runtime()->stats().plans, before.plans);
  EXPECT_GT(runtime()->stats().replays, before.replays);
  for (const int64_t bags : {1, 5, 3000}) {
    for (const int64_t length : {1, 7, 40}) check(std::vector<int64_t>(bags, length));
  }
  EXPECT_EQ(runtime()->stats().compilations, before.compilations);
}

TEST_P(BagsTest, RowsThatAreNeverStoredNeedNoRoom) {
  const TestRuntime small(GetParam(), {.device_memory = kSmallBudget});
  const std::vector<int64_t> lengths(40, 1000);
  const Matrix rows = GatherRows(TableOf(1000, 64, DType::kFloat), IdsOf(RandomIds(40000, 1000)));
  const Matrix bags = SegmentSum(rows, OffsetsOf(lengths) + 0);
  EXPECT_EQ(small.Cells(bags), Cells(bags));
  EXPECT_EQ(small.Steps("GatherRows+SegmentSum"), 1);
}

TEST_P(BagsTest, OnlyTheWantedRowsOfAHostTableAreUploaded) {
  const Matrix input = TableOf(20000, 64, DType::kFloat);
  for (const bool is_held : {false, true}) {
    const TestRuntime small(GetParam(), {.device_memory = kSmallBudget});
    const Matrix table = is_held ? small->Materialize(input) : input;
    if (is_held) {
      ASSERT_OK(small->Ready(table).Get(kPatience));
    }
    const size_t before = small->stats().uploaded_bytes;
    // 300 rows of 256 bytes, each of them five times.
    const Matrix ids = IdsOf(RandomIds(300, 19000));
    const Matrix repeated = FromHost(Get(RBind({ids, ids, ids, ids, ids})).value());
    const auto bags = [&](const Matrix& from) {
      return SegmentMean(GatherRows(Slice(from, {1000, 20000}), repeated),
                         OffsetsOf({1, 99, 1400}));
    };
    EXPECT_EQ(small.Cells(bags(table)), Cells(bags(input)));
    EXPECT_EQ(small.Cells(GatherRows(table, ids)), Cells(GatherRows(input, ids)));
    EXPECT_LT(small->stats().uploaded_bytes - before, 2 * 400 * 256);
  }
}

TEST_P(BagsTest, TablesAndRowsPastTheBudgetKeepTheirBitsAndTheirErrors) {
  const TestRuntime small(GetParam(), {.device_memory = kSmallBudget});
  std::vector<int64_t> lengths(300, 30);
  lengths[7] = 700;
  lengths[8] = 0;
  const Matrix large = TableOf(9000, 64, DType::kFloat);
  const Matrix offsets = OffsetsOf(lengths);
  std::vector<double> ids = RandomIds(Total(lengths), 9000);
  const Matrix weights = TableOf(Total(lengths), 1, DType::kHalf);
  using Rows = std::function<Matrix(const Matrix& ids)>;
  const Rows forms[] = {[&](const Matrix& some) { return GatherRows(large, some); },
                        [&](const Matrix& some) { return GatherRows(large * 2, some); },
                        [&](const Matrix& some) {
                          return GatherRows(large, some + 0) * Cast(weights, DType::kFloat);
                        },
                        [&](const Matrix& some) { return GatherRows(large, some) + 1; }};
  for (const Rows& rows : forms) {
    const Matrix bags = SegmentSum(rows(Transpose(IdsOf(ids))), offsets);
    EXPECT_EQ(small.Cells(bags), Cells(bags)) << Lineage(bags);
    EXPECT_TRUE(Fails(small.Get(SegmentSum(rows(IdsOf(ids)), OffsetsOf({1, 2}))),
                      StatusCode::kInvalidArgument,
                      "SegmentSum: offset 3 at position 2 is the last"));
  }
  ids[8000] = 9000;
  for (const Rows& rows : forms) {
    EXPECT_TRUE(Fails(small.Get(SegmentSum(rows(IdsOf(ids)), offsets)),
                      StatusCode::kInvalidArgument,
                      "index 9000 at position 8000 is outside [0, 9000)"));
  }
}

TEST_P(BagsTest, AnyShareOfTheBudgetGivesTheSameBits) {
  std::mt19937_64 random(3);
  const auto one_of = [&](std::vector<int64_t> choices) {
    return choices[random() % choices.size()];
  };
  for (int round = 0; round < 30; ++round) {
    const TestRuntime small(GetParam(), {.device_memory = kSmallBudget});
    // The budget holds 4,096 rows.
    const int64_t height = one_of({1700, 2500, 3000, 3300, 3700, 4200, 9000});
    const int64_t count = one_of({1, 1000, 1900, 3900, 12000});
    const int64_t length = std::min(count, one_of({20, 100}));
    const Matrix input = TableOf(height, 64, DType::kFloat);
    Matrix table = random() % 2 == 0 ? input : input + 0;
    if (random() % 2 == 0) table = small->Materialize(table);
    Matrix ids = IdsOf(RandomIds(count, height));
    if (random() % 3 == 0) ids = ids + 0;
    Matrix offsets = OffsetsOf(std::vector<int64_t>(count / length, length));
    if (random() % 3 == 0) offsets = offsets + 0;
    const Matrix weights = TableOf(count, 1, DType::kFloat);
    const Matrix bags = SegmentSum(GatherRows(table, ids) * weights, offsets);
    EXPECT_EQ(small.Cells(bags), Cells(SegmentSum(GatherRows(input, ids) * weights, offsets)))
        << Lineage(bags);
  }
}

// Offsets that are computed cannot be cut, and nor can one bag.
TEST_P(BagsTest, RowsThatCannotBeCutAreTakenAFewColumnsAtATime) {
  const TestRuntime small(GetParam(), {.device_memory = kSmallBudget});
  const Matrix table = TableOf(3000, 100, DType::kFloat);
  for (const int64_t count : {2900, 9000}) {
    const Matrix rows = GatherRows(table, IdsOf(RandomIds(count, 3000)));
    for (const Matrix& offsets : {OffsetsOf({2, count - 102, 100}) + 0, OffsetsOf({count})}) {
      const Matrix bags = SegmentSum(rows, offsets);
      EXPECT_EQ(small.Cells(bags), Cells(bags)) << Lineage(bags);
    }
  }
}

TEST_P(BagsTest, TheRowsAreStoredIfFusionIsOff) {
  const TestRuntime apart(GetParam(), {.fusion = false});
  const Matrix rows = GatherRows(TableOf(50, 8, DType::kHalf), IdsOf(RandomIds(99, 50)));
  const Matrix bags =
      SegmentSum(Cast(rows, DType::kFloat) * TableOf(99, 1, DType::kFloat), OffsetsOf({9, 90}));
  EXPECT_EQ(apart.Cells(bags), Cells(bags));
  EXPECT_EQ(apart.Steps("SegmentSum"), 1);
}

TEST_P(BagsTest, MoreIdsThanFitAreTakenInRunsOfBags) {
  const TestRuntime small(GetParam(), {.device_memory = kSmallBudget});
  const Matrix rows =
      GatherRows(TableOf(1000, 4, DType::kFloat), IdsOf(RandomIds(300000, 1000), DType::kInt64));
  const Matrix bags = SegmentSum(rows, OffsetsOf(std::vector<int64_t>(500, 600)));
  EXPECT_EQ(small.Cells(bags), Cells(bags));
  EXPECT_EQ(small.Steps("GatherRows"), 0);
}

}  // namespace
}  // namespace weir::sequences
