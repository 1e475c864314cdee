#include <algorithm>
#include <random>

#include "tests/sequences/helpers.h"

namespace weir::sequences {
namespace {

using ::testing::ElementsAre;

enum class Kind : uint8_t { kSum, kMean, kMax, kMin };

Matrix Reduced(Kind kind, const Matrix& x, const Matrix& offsets) {
  constexpr std::array kFunctions = {SegmentSum, SegmentMean, SegmentMax, SegmentMin};
  return kFunctions[static_cast<int>(kind)](x, offsets);
}

std::vector<double> ExpectedOf(Kind kind, const HostMatrix& x,
                               const std::vector<int64_t>& lengths) {
  const std::vector<double> cells = CellsOf(x);
  const int64_t cols = x.cols();
  std::vector<double> results;
  const double* top = cells.data();
  for (const int64_t length : lengths) {
    for (int64_t j = 0; j < cols; ++j) {
      long double result = kind == Kind::kMax ? -kInf : kind == Kind::kMin ? kInf : 0;
      for (int64_t i = 0; i < length; ++i) {
        const double cell = top[i * cols + j];
        if (kind == Kind::kSum || kind == Kind::kMean) {
          result += cell;
        } else if (kind == Kind::kMax ? cell > result : cell < result) {
          result = cell;
        }
      }
      results.push_back(static_cast<double>(kind == Kind::kMean ? result / length : result));
    }
    top += length * cols;
  }
  return results;
}

class SegmentsTest : public RuntimeTest {
 protected:
  void Check(Kind kind, const std::vector<int64_t>& lengths, int64_t cols, DType dtype) {
    const HostMatrix x =
        RandomHost(static_cast<int64_t>(Boundaries(lengths).back()), cols, 1, dtype);
    const Matrix offsets = OffsetsOf(lengths, cols % 2 == 0 ? DType::kInt32 : DType::kInt64);
    const Matrix result = Reduced(kind, FromHost(x), offsets);
    EXPECT_TRUE(Near(Cells(result), ExpectedOf(kind, x, lengths),
                     dtype == DType::kDouble ? 1e-11 : 0.51 * EpsilonOf(dtype)))
        << result;
  }
};
WEIR_ON_EVERY_DEVICE(SegmentsTest);

TEST_P(SegmentsTest, ReducesEachRunOfRows) {
  const Matrix x = MatrixFrom({{1, -2}, {3, kNan}, {5, 6}}, DType::kHalf);
  const Matrix offsets = OffsetsOf({2, 0, 1});
  EXPECT_TRUE(Near(Cells(SegmentSum(x, offsets)), {4, kNan, 0, 0, 5, 6}));
  EXPECT_TRUE(Near(Cells(SegmentMean(x, offsets)), {2, kNan, kNan, kNan, 5, 6}));
  EXPECT_TRUE(Near(Cells(SegmentMax(x, offsets)), {3, kNan, -kInf, -kInf, 5, 6}));
  EXPECT_TRUE(Near(Cells(SegmentMin(x, Transpose(offsets))), {1, kNan, kInf, kInf, 5, 6}));
}

TEST_P(SegmentsTest, ReducesIntegersAsWholeColumnsAre) {
  for (const DType dtype : kIntegerTypes) {
    std::vector<double> cells(700 * 8, 200);
    cells[8 * 600] = 255;
    cells[8 * 650] = 3;
    const Matrix x = FromHost(HostOf(700, 8, cells, dtype));
    const auto first_col = [&](Kind kind, DType expected) {
      const HostMatrix result = *Get(Reduced(kind, x, OffsetsOf({2, 698, 0})));
      EXPECT_EQ(result.dtype(), expected);
      return std::vector{result.at(0, 0), result.at(1, 0), result.at(2, 0)};
    };
    const double past = dtype == DType::kUint8 ? 256 : dtype == DType::kInt32 ? 0x1p31 : 0x1p63;
    EXPECT_THAT(first_col(Kind::kSum, DType::kInt64), ElementsAre(400, 139458, 0));
    EXPECT_TRUE(Near(first_col(Kind::kMean, DType::kDouble), {200, 139458 / 698.0, kNan}));
    EXPECT_THAT(first_col(Kind::kMax, dtype), ElementsAre(200, 255, past == 256 ? 0 : -past));
    EXPECT_THAT(first_col(Kind::kMin, dtype), ElementsAre(200, 3, past - 1));
  }
}

TEST_P(SegmentsTest, TakesAnyLengthsAndWidths) {
  const std::vector<int64_t> lengths = {0, 1, 32, 33, 0, 256, 257, 512, 7, 513, 2049, 1025, 2, 0};
  int turn = 0;
  for (const int64_t cols : {0, 1, 2, 3, 8, 37, 100, 264}) {
    for (const DType dtype : kAllFloatingTypes)
      Check(static_cast<Kind>(turn++ % 7 % 4), lengths, cols, dtype);
  }
  Check(Kind::kSum, {}, 8, DType::kFloat);
  Check(Kind::kSum, {0, 0}, 8, DType::kFloat);
}

TEST_P(SegmentsTest, JoinsHugeSegmentsInSeveralLevels) {
  Check(Kind::kSum, {3, 600001, 262145}, 1, DType::kFloat);
  Check(Kind::kMean, {33000}, 17, DType::kDouble);
}

TEST_P(SegmentsTest, TakesManyTinySegmentsWithAFewLongOnes) {
  std::mt19937 random(1);
  std::vector<int64_t> lengths(20000);
  for (int64_t& length : lengths) length = random() % (random() % 500 == 0 ? 3000 : 4);
  Check(Kind::kSum, lengths, 1, DType::kFloat);
  Check(Kind::kMax, lengths, 8, DType::kHalf);
}

TEST_P(SegmentsTest, NoPartialSumOverflows) {
  for (const auto& [dtype, large] :
       {std::pair(DType::kHalf, 0x1p15), {DType::kFloat, 0x1p127}, {DType::kDouble, 0x1p1023}}) {
    const Matrix x = MatrixFrom({{large}, {large}, {-large}}, dtype);
    EXPECT_THAT(Cells(SegmentSum(x, OffsetsOf({3}))), ElementsAre(large));
    EXPECT_THAT(Cells(SegmentMean(x, OffsetsOf({2, 1}))), ElementsAre(large, -large));
  }
}

TEST_P(SegmentsTest, ASegmentHasTheSameBitsWhereverItLies) {
  const HostMatrix x = RandomHost(5000, 6, 1);
  for (const int64_t length : {20, 100, 3000}) {
    const HostMatrix own = *Get(Slice(FromHost(x), {301, 301 + length}));
    const std::vector<double> alone = Cells(SegmentSum(FromHost(own), OffsetsOf({length})));
    for (const Matrix& moved : {Misaligned(own), Embedded(own, 2, 4), Embedded(own, 0, 1)})
      EXPECT_EQ(Cells(SegmentSum(moved, OffsetsOf({length}))), alone);
    std::vector<int64_t> lengths = {301, length, 4699 - length};
    for (const int empty : {0, 1000}) {
      lengths.resize(3 + empty);
      EXPECT_EQ(RowsIn(Cells(SegmentSum(FromHost(x), OffsetsOf(lengths))), 6, {1, 2}), alone);
    }
  }
}

TEST_P(SegmentsTest, TheFirstBadOffsetIsNamed) {
  const Matrix x = Uniformly(9000, 4, 1);
  std::mt19937_64 random(1);
  for (const int64_t count : {9, 9000}) {
    std::vector<double> offsets = Boundaries(std::vector<int64_t>(count, 9000 / count));
    const int64_t first = count * 2 / 3;
    for (int64_t i = first; i <= count; ++i)
      offsets[i] = static_cast<double>(random() % 12000) - 1000;
    offsets[first] = -0x1p62;
    EXPECT_TRUE(Fails(Get(SegmentSum(x, FromHost(HostOf(count + 1, 1, offsets, DType::kInt64)))),
                      absl::StatusCode::kInvalidArgument,
                      "at position " + std::to_string(first) + " is less than"));
  }
  EXPECT_TRUE(Fails(Get(SegmentMax(x, OffsetsOf({}))), absl::StatusCode::kInvalidArgument, "last"));
  EXPECT_TRUE(Fails(SegmentSum(x, x).status(), absl::StatusCode::kInvalidArgument, "int32 or"));
  EXPECT_TRUE(Fails(SegmentSum(x, Fill(0, 1, 0, DType::kInt32)).status(),
                    absl::StatusCode::kInvalidArgument, "start with a 0"));
}

TEST_P(SegmentsTest, IsReplayedWhateverTheLengths) {
  for (int64_t first = 0; first < 8; ++first)
    Check(Kind::kSum, {first * 100, 700 - first * 100}, 16, DType::kFloat);
  EXPECT_GT(runtime()->stats().replays, 0);
}

}  // namespace
}  // namespace weir::sequences
