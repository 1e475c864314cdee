// RandomUniform and RandomNormal.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <random>

#include "kernels/dense/draws.h"
#include "tests/support/runtime_test.h"

namespace weir {
namespace {

using absl::StatusCode;
using testing::Each;
using testing::ElementsAre;

class RandomTest : public RuntimeTest {};
WEIR_ON_EVERY_DEVICE(RandomTest);

// Kolmogorov and Smirnov's statistic. A true sample passes 1.95 once in a thousand times.
template <typename Cdf>
double ScaledDistance(std::vector<double> sample, Cdf cdf) {
  std::ranges::sort(sample);
  const auto count = static_cast<double>(sample.size());
  double distance = 0;
  for (size_t i = 0; i < sample.size(); ++i) {
    distance =
        std::max(distance, std::abs(cdf(sample[i]) - (static_cast<double>(i) + 0.5) / count));
  }
  return distance * std::sqrt(count);
}

// The answers that its authors publish with Random123.
TEST(DrawsTest, PhiloxGivesItsKnownAnswers) {
  const auto philox = [](uint64_t low, uint64_t high, uint64_t key) {
    const draws::Block block = draws::Philox({low, high}, key);
    return std::array{block.low & 0xffffffff, block.low >> 32, block.high & 0xffffffff,
                      block.high >> 32};
  };
  EXPECT_THAT(philox(0, 0, 0), ElementsAre(0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8));
  EXPECT_THAT(philox(~0UL, ~0UL, ~0UL),
              ElementsAre(0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd));
  EXPECT_THAT(philox(0x85a308d3'243f6a88, 0x03707344'13198a2e, 0x299f31d0'a4093822),
              ElementsAre(0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1));
}

TEST(DrawsTest, NormalsAgreeWithTheMathsLibrary) {
  std::vector<draws::Block> blocks = {
      {0, 0}, {~0UL, ~0UL}, {1 << 11, 1UL << 61}, {~0UL, 1UL << 63}};
  std::mt19937_64 random(1);
  for (int i = 0; i < 5000; ++i) blocks.push_back({random(), random()});
  for (const draws::Block& bits : blocks) {
    const long double radius = std::sqrt(-2 * std::log(1 - (bits.low >> 11) * 0x1p-53L));
    const long double angle = 2 * std::numbers::pi_v<long double> * (bits.high >> 11) * 0x1p-53L;
    const draws::Point point = draws::Normals(bits);
    ASSERT_LE(std::abs(point.x - radius * std::cos(angle)), 1e-15 * radius);
    ASSERT_LE(std::abs(point.y - radius * std::sin(angle)), 1e-15 * radius);
  }
}

TEST_P(RandomTest, UniformCellsAreTheTopBitsOfPhilox) {
  EXPECT_THAT(
      Cells(RandomUniform(1, 2, {.seed = 0})),
      ElementsAre((0xe169c58d6627e8d5 >> 11) * 0x1p-53, (0x9b00dbd8bc57ac4c >> 11) * 0x1p-53));
  EXPECT_THAT(Cells(RandomUniform(2, 1, {.seed = 0, .dtype = DType::kFloat})),
              ElementsAre(0xe169c5 * 0x1p-24, 0x9b00db * 0x1p-24));
}

TEST_P(RandomTest, EveryDeviceDrawsTheSameBits) {
  const TestRuntime cpu(TestDevice::kCpu);
  for (DType dtype : kFloatTypes) {
    for (const Matrix& x :
         {RandomUniform(301, 333, {.seed = ~0UL, .dtype = dtype, .low = -0.1, .high = 7}),
          RandomNormal(301, 333, {.dtype = dtype}),
          RandomNormal(1, 513,
                       {.seed = 3, .dtype = dtype, .mean = 0.1, .standard_deviation = 3})}) {
      const auto here = Get(x);
      const auto there = cpu.Get(x);
      ASSERT_OK(here);
      ASSERT_OK(there);
      EXPECT_TRUE(BitEqual(*here, *there)) << x;
    }
  }
}

TEST_P(RandomTest, CellsFollowTheirDistributions) {
  for (DType dtype : kFloatTypes) {
    const Matrix uniform =
        RandomUniform(200, 100, {.seed = 1, .dtype = dtype, .low = -3, .high = 5});
    EXPECT_LT(ScaledDistance(Cells(uniform), [](double x) { return (x + 3) / 8; }), 1.95);
    const Matrix normal =
        RandomNormal(200, 100, {.seed = 1, .dtype = dtype, .mean = 10, .standard_deviation = 2});
    EXPECT_LT(ScaledDistance(Cells(normal),
                             [](double x) { return std::erfc((10 - x) / std::sqrt(8)) / 2; }),
              1.95);
  }
}

TEST_P(RandomTest, NeighboursSeedsAndDistributionsAreUncorrelated) {
  constexpr int64_t kCount = 40000;
  const Matrix x = RandomNormal(kCount, 1, {.seed = 1});
  for (const Matrix& product :
       {Slice(x, {1, kCount}) * Slice(x, {0, kCount - 1}), x * RandomNormal(kCount, 1, {.seed = 2}),
        x * x * RandomUniform(kCount, 1, {.seed = 1, .low = -1, .high = 1})}) {
    EXPECT_NEAR(Scalar(Mean(product)), 0, 4 / std::sqrt(kCount));
  }
}

TEST_P(RandomTest, RoundingNeverLeavesTheInterval) {
  EXPECT_THAT(Cells(RandomUniform(1, 99, {.seed = 1, .low = 1, .high = 1 + 0x1p-52})), Each(1));
  // The only float between the two ends, each of which is nearer to another.
  EXPECT_THAT(
      Cells(RandomUniform(
          1, 99,
          {.seed = 1, .dtype = DType::kFloat, .low = 1 + 0x1p-30, .high = 1 + 0x1p-22 - 0x1p-30})),
      Each(1 + 0x1p-23));
}

TEST_P(RandomTest, ASeedDecidesTheCellsWhateverTheShape) {
  std::vector<double> longer = Cells(RandomNormal(4, 5, {.seed = 7}));
  longer.resize(9);
  EXPECT_EQ(Cells(RandomNormal(3, 3, {.seed = 7})), longer);
  EXPECT_NE(Cells(RandomNormal(3, 3, {.seed = 7 + (1UL << 32)})), longer);
}

TEST_P(RandomTest, AnUnseededMatrixIsFreshButKeepsItsCells) {
  const Matrix x = RandomUniform(2, 2);
  EXPECT_NE(Cells(x), Cells(RandomUniform(2, 2)));
  EXPECT_EQ(Cells(x), TestRuntime(GetParam()).Cells(x));
}

TEST_P(RandomTest, EmptyMatricesCanBeDrawn) {
  for (const auto [rows, cols] : {std::array{0, 0}, {0, 5}, {5, 0}}) {
    EXPECT_THAT(Cells(RandomUniform(rows, cols, {.high = 2})), testing::IsEmpty());
    EXPECT_THAT(Cells(RandomNormal(rows, cols)), testing::IsEmpty());
  }
}

TEST(RandomShapeTest, BadOptionsAreRefused) {
  const auto refused = [](const Matrix& matrix, std::string_view text) {
    EXPECT_TRUE(Fails(matrix.status(), StatusCode::kInvalidArgument, text));
  };
  refused(RandomUniform(-1, 2), "negative");
  refused(RandomUniform(1, 1, {.dtype = DType::kInt64}), "int64");
  refused(RandomUniform(1, 1, {.low = 1, .high = 1}), "[1, 1) is empty");
  refused(RandomUniform(1, 1, {.low = -1e308, .high = 1e308}), "too wide for double");
  refused(RandomUniform(1, 1, {.dtype = DType::kFloat, .high = 1e39}), "too wide for float");
  refused(RandomNormal(1, 1, {.standard_deviation = -1}), "RandomNormal");
  refused(RandomNormal(1, 1, {.mean = std::numeric_limits<double>::quiet_NaN()}), "finite");
}

}  // namespace
}  // namespace weir
