// The edges of integer arithmetic, and small cells in every kind of storage.

#include <cmath>
#include <numeric>

#include "tests/types/exact.h"

namespace weir::exact {
namespace {

using testing::Each;
using testing::ElementsAre;

constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;

class IntegersTest : public RuntimeTest {};
WEIR_ON_EVERY_DEVICE(IntegersTest);

TEST_P(IntegersTest, OverflowWrapsRoundAndDivisionByZeroGivesZero) {
  for (const DType dtype : kIndexTypes) {
    const Real least = Converted(-INFINITY, dtype);
    const Real most = Converted(INFINITY, dtype);
    const auto row = [&](std::vector<Real> cells) {
      return Table{{1, 5, dtype}, std::move(cells)};
    };
    const Matrix a = Input(row({least, most, -7, 7, -7}));
    const Matrix b = Input(row({-1, 0, 2, -2, 0}));
    EXPECT_TRUE(Matches(Get(a + 1), row({least + 1, least, -6, 8, -6})));
    EXPECT_TRUE(Matches(Get(-a), row({least, -most, 7, -7, 7})));
    EXPECT_TRUE(Matches(Get(Abs(a)), row({least, most, 7, 7, 7})));
    EXPECT_TRUE(Matches(Get(Sign(a) + Relu(Floor(b))), row({-1, 1, 1, 1, -1})));
    EXPECT_TRUE(Matches(Get(FloorDivide(a, b)), row({least, 0, -4, -4, 0})));
    EXPECT_TRUE(Matches(Get(Mod(a, b)), row({0, 0, 1, -1, 0})));
    EXPECT_TRUE(Matches(Get(Pow(a, b)), row({0, 1, 49, 0, 1})));
    EXPECT_TRUE(Matches(Get(Pow(b, a)), row({1, 0, 0, -128, 0})));
    EXPECT_TRUE(Matches(Get(ShiftRight(a, 8 * SizeOf(dtype))), row({-1, 0, -1, 0, -1})));
    EXPECT_TRUE(Matches(Get(ShiftLeft(a, b)), row({0, most, -28, 0, -7})));
  }
  const Matrix bytes = MatrixFrom({{0, 3, 200, 255}}, DType::kUint8);
  EXPECT_THAT(Cells(bytes - 1), ElementsAre(255, 2, 199, 254));
  EXPECT_THAT(Cells(-bytes), ElementsAre(0, 253, 56, 1));
  EXPECT_THAT(Cells(Pow(bytes, 7)), ElementsAre(0, 139, 0, 255));
  EXPECT_THAT(Cells(Sum(bytes)), ElementsAre(458));
}

TEST_P(IntegersTest, AComparisonWithAnyNumberIsExactOrRefused) {
  const Matrix bytes = MatrixFrom({{0, 2, 44, 255}}, DType::kUint8);
  EXPECT_THAT(Cells(Equal(bytes, 300)), Each(0));
  EXPECT_THAT(Cells(bytes > -1), Each(1));
  EXPECT_THAT(Cells(bytes < 256), Each(1));
  EXPECT_THAT(Cells(bytes >= 2.5), ElementsAre(0, 0, 1, 1));
  EXPECT_THAT(Cells(NotEqual(bytes, NAN)), Each(1));
  EXPECT_THAT(Cells(Or(bytes, 0.5)), Each(1));
  EXPECT_EQ((bytes < 256).dtype(), DType::kUint8);
  EXPECT_THAT(Cells(Uniformly(1, 2, 5, DType::kInt32) < int64_t{1} << 32), Each(1));
  EXPECT_THAT(Cells(Where(bytes, -1, 1000)), ElementsAre(1000, -1, -1, -1));
  EXPECT_THAT(Cells(Where(bytes, 0.5, 1)), ElementsAre(1, 0.5, 0.5, 0.5));
  EXPECT_TRUE(Fails((Fill(1, 1, 2, DType::kInt64) < 2.5).status(), kInvalid, "cannot hold 2.5"));
}

TEST_P(IntegersTest, ReductionsOfNothingHaveTheirUsualTypes) {
  const Matrix none = Fill(0, 1, 1, DType::kUint8);
  EXPECT_TRUE(Matches(Get(Sum(none)), {{1, 1, DType::kInt64}, {0}}));
  EXPECT_TRUE(Matches(Get(Product(none)), {{1, 1, DType::kInt64}, {1}}));
  EXPECT_TRUE(Matches(Get(Mean(none)), {{1, 1, DType::kDouble}, {NAN}}));
  EXPECT_TRUE(Fails(Min(none).status(), kInvalid, "no cells"));
}

TEST_P(IntegersTest, ExtremesAtTheEndsOfTheRangeAreFound) {
  for (const DType dtype : kIntegerTypes) {
    const Real least = Converted(-INFINITY, dtype);
    const Matrix x = Input({{3, 1, dtype}, {least, least, least}});
    EXPECT_TRUE(Matches(Get(Max(x)), {{1, 1, dtype}, {least}}));
    EXPECT_EQ(Scalar(ArgMax(x)), 0);
    EXPECT_EQ(Scalar(ArgMin(BitNot(x))), 0);
  }
  const Matrix x = MatrixFrom({{200, 3, 250, 2}}, DType::kUint8);
  EXPECT_THAT(Cells(CumProduct(x)), ElementsAre(200, 600, 150000, 300000));
  EXPECT_THAT(Cells(CumMin(x)), ElementsAre(200, 3, 3, 2));
  EXPECT_THAT(Cells(TopK(x, 2).indices), ElementsAre(2, 0));
}

TEST_P(IntegersTest, ConstantsAndCodesComeInEveryType) {
  for (const DType dtype : kAllTypes) {
    EXPECT_TRUE(Matches(Get(Eye(2, dtype) + Sequence(2, 9, -4, dtype) * Fill(1, 1, 2, dtype)),
                        {{2, 2, dtype}, {19, 18, 10, 11}}));
    for (const int64_t classes : {3, 32}) {
      const Table codes = Generate({2, classes, dtype}, [&](int64_t i, int64_t j) {
        return j == (i == 0 ? classes - 1 : 1);
      });
      EXPECT_TRUE(Matches(
          Get(OneHot(Input({{1, 2, DType::kInt32}, {classes - 1.0L, 1}}), classes, dtype)), codes));
    }
    EXPECT_THAT(Cells(Diag(MatrixFrom({{1, 2}}, dtype))), ElementsAre(1, 0, 0, 2));
  }
  EXPECT_TRUE(Fails(Get(GatherRows(Eye(3), MatrixFrom({{1, -5}}, DType::kInt32))), kInvalid,
                    "index -5 at position 1"));
}

TEST_P(IntegersTest, CellsOfAnySizeGoThroughPanelsAndEveryTier) {
  const TestRuntime small(
      GetParam(),
      {.device_memory = 1 << 18, .host_memory = 1 << 17, .spill_folder = testing::TempDir()});
  const auto cell = [](int64_t i, int64_t j) { return (i * 7 + j) % 101; };
  for (const DType dtype : {DType::kUint8, DType::kHalf, DType::kBFloat16, DType::kInt32}) {
    SCOPED_TRACE(Name(dtype));
    const Table large = Generate({9001, 33, dtype}, cell);
    const Matrix x = Input(large);
    EXPECT_TRUE(
        Matches(small.Get(x + 1), Generate(large, [&](auto i, auto j) { return cell(i, j) + 1; })));
    EXPECT_EQ(small.Scalar(Sum(IsFloating(dtype) ? Cast(x, DType::kFloat) : x)),
              std::accumulate(large.data.begin(), large.data.end(), 0.0L));
    EXPECT_EQ(small.Scalar(ArgMax(x)), 10 * 33 + 30);
    EXPECT_TRUE(Matches(small.Get(GatherRows(x, MatrixFrom({{9000, 4000, 1}}, DType::kInt32))),
                        Generate({3, 33, dtype}, [&](auto i, auto j) {
                          return cell(std::array{9000, 4000, 1}[i], j);
                        })));

    const Table part = Generate({static_cast<int64_t>(1001 / SizeOf(dtype)) | 1, 33, dtype}, cell);
    std::vector<Matrix> held(16);
    for (Matrix& value : held) value = small->Materialize(Input(part) * 1);
    for (const Matrix& value : held) EXPECT_TRUE(Matches(small.Get(value * 1), part));
    EXPECT_GT(small->stats().disk_bytes, 0);
    EXPECT_TRUE(Matches(small->AcquireHostRead(held[0]).Get(kPatience).value().cells, part));
    EXPECT_EQ(Shape(small->AcquireDeviceRead(held[1]).Get(kPatience).value().reads()[0]), part);
  }
}

TEST(IntegerRulesTest, WhatHasNoIntegerResultIsRefused) {
  const auto refused = [](const Matrix& matrix, std::string_view text) {
    EXPECT_TRUE(Fails(matrix.status(), kInvalid, text));
  };
  const Matrix x = Fill(2, 2, 1, DType::kUint8);
  refused(x / x, "use FloorDivide");
  refused(Sqrt(x), "uint8 is not taken; use Cast");
  refused(Softmax(x), "uint8 is not taken; use Cast");
  refused(x + 256, "uint8 cannot hold 256");
  refused(x * 0.5, "uint8 cannot hold 0.5");
  refused(Maximum(x, -1), "uint8 cannot hold -1");
  refused(x + Fill(2, 2, 1, DType::kInt32), "the cell types differ");
  refused(BitAnd(Fill(2, 2, 1), 1), "use Cast to get int64, int32 or uint8");
  refused(Sequence(257, 0, 1, DType::kUint8), "uint8 cannot hold");
  refused(GatherRows(x, Fill(1, 1, 0, DType::kUint8)), "int64 or int32");
}

}  // namespace
}  // namespace weir::exact
