#include "tests/sequences/helpers.h"

namespace weir::sequences {
namespace {

// RmsNorm if there is no shift.
struct Norm {
  Norm(int64_t cols, DType dtype, bool centres, double epsilon = 1e-3)
      : scale(RandomHost(1, cols, 2, dtype)),
        shift(centres ? std::optional(RandomHost(1, cols, 3, dtype)) : std::nullopt),
        epsilon(epsilon) {}

  Matrix Of(const Matrix& x) const {
    return shift.has_value() ? LayerNorm(x, FromHost(scale), FromHost(*shift), epsilon)
                             : RmsNorm(x, FromHost(scale), epsilon);
  }

  std::vector<double> Expected(const HostMatrix& x) const {
    std::vector<double> cells = CellsOf(x);
    const std::vector<double> scales = CellsOf(scale);
    const int64_t cols = x.cols();
    const std::vector<double> shifts = shift ? CellsOf(*shift) : std::vector<double>(cols);
    for (double* row = cells.data(); row < cells.data() + cells.size(); row += cols) {
      const long double origin = shift.has_value() ? row[0] : 0;
      long double mean = 0;
      long double squares = 0;
      for (int64_t j = 0; shift.has_value() && j < cols; ++j) mean += (row[j] - origin) / cols;
      for (int64_t j = 0; j < cols; ++j)
        squares += (row[j] - origin - mean) * (row[j] - origin - mean);
      const long double spread = std::sqrt(squares / cols + epsilon);
      for (int64_t j = 0; j < cols; ++j)
        row[j] = static_cast<double>((row[j] - origin - mean) / spread * scales[j] + shifts[j]);
    }
    return cells;
  }

  HostMatrix scale;
  std::optional<HostMatrix> shift;
  double epsilon;
};

class NormTest : public RuntimeTest {
 protected:
  void Check(const HostMatrix& x, double epsilon = 1e-3) {
    for (const bool centres : {true, false}) {
      const Norm norm(x.cols(), x.dtype(), centres, epsilon);
      const double roundings = SizeOf(x.dtype()) == 2 ? 0.51 : x.cols() > 5000 ? 64 : 8;
      const Matrix result = norm.Of(FromHost(x));
      EXPECT_TRUE(Near(Cells(result), norm.Expected(x), roundings * EpsilonOf(x.dtype())))
          << result << " with epsilon " << epsilon << ", from " << x.at(0, 0);
    }
  }
};
WEIR_ON_EVERY_DEVICE(NormTest);

TEST_P(NormTest, FollowsTheFormulas) {
  const Matrix x = MatrixFrom({{1, 7}, {-5, -5}});
  const Matrix scale = MatrixFrom({{10, 20}});
  EXPECT_TRUE(Near(Cells(LayerNorm(x, scale, MatrixFrom({{1, 2}}), 16)), {-5, 14, 1, 2}, 1e-15));
  EXPECT_TRUE(Near(Cells(RmsNorm(x, scale, 75)), {1, 14, -5, -10}, 1e-15));
}

TEST_P(NormTest, TakesSixteenBitRowsOfAnyWidth) {
  for (const int64_t cols : {0, 1, 2, 7, 36, 384, 1001, 4096, 32768, 100000})
    Check(RandomHost(cols > 5000 ? 2 : 35, cols, 1, cols % 3 ? DType::kHalf : DType::kBFloat16));
  Check(RandomHost(0, 8, 1, DType::kHalf));
}

TEST_P(NormTest, TakesFloatRowsOfAnyWidth) {
  for (const int64_t cols : {1, 3, 50, 768, 4099, 100001}) {
    for (const DType dtype : kFloatTypes) Check(RandomHost(cols > 5000 ? 2 : 35, cols, 1, dtype));
  }
}

TEST_P(NormTest, IsRightForHugeTinyAndNearlyEqualCells) {
  for (const DType dtype : {DType::kFloat, DType::kDouble, DType::kBFloat16}) {
    const bool is_double = dtype == DType::kDouble;
    const double largest = is_double ? 1.7e308 : 3.3e38;
    const double tiny = is_double ? 1e-315 : 1e-38;
    // Ordinary rows lie between the others, in the same warp.
    const std::vector<std::pair<double, double>> means_and_spreads = {{0, largest},
                                                                      {0, 1},
                                                                      {largest / 2, largest / 4},
                                                                      {-largest, 0},
                                                                      {0, std::sqrt(largest)},
                                                                      {0, tiny},
                                                                      {1e4, 0.1},
                                                                      {0, std::sqrt(tiny)},
                                                                      {1e30, 1e25}};
    for (const int64_t cols : {12, 2052}) {
      const int64_t rows = std::ssize(means_and_spreads);
      std::vector<double> cells = CellsOf(RandomHost(rows, cols, 1));
      for (int64_t i = 0; i < rows * cols; ++i)
        cells[i] =
            means_and_spreads[i / cols].first + cells[i] * means_and_spreads[i / cols].second;
      for (const double epsilon : {1e-5, 1e-76, 0.0, 1e60})
        Check(HostOf(rows, cols, cells, dtype), epsilon);
    }
  }
}

TEST_P(NormTest, WhatIsNotFiniteStaysInItsRow) {
  Check(HostOf(4, 2, {1, kNan, 1, 2, kInf, 3, 4, 6}, DType::kFloat));
}

TEST_P(NormTest, ARowHasTheSameBitsWhereverItLies) {
  for (const DType dtype : {DType::kHalf, DType::kFloat}) {
    // On a GPU, enough for the kernel that long launches get.
    const HostMatrix x = RandomHost(GetParam() == TestDevice::kCuda ? 12000 : 40, 384, 1, dtype);
    const HostMatrix some = *Get(Slice(FromHost(x), {30, 33}));
    const Norm norm(384, dtype, /*centres=*/true);
    const HostMatrix expected = *Get(Slice(FromHost(*Get(norm.Of(FromHost(x)))), {30, 33}));
    for (const Matrix& rows :
         {FromHost(some), Misaligned(some), Embedded(some, 8, 16), Embedded(some, 0, 1)}) {
      EXPECT_TRUE(BitEqual(*Get(norm.Of(rows)), expected)) << Lineage(rows);
    }
  }
}

TEST_P(NormTest, IsOneStepThatIsReplayedAndRunsPastTheBudget) {
  const Norm norm(33, DType::kDouble, /*centres=*/true);
  for (int seed = 0; seed < 8; ++seed) {
    const HostMatrix x = RandomHost(4, 33, seed);
    EXPECT_TRUE(Near(Cells(norm.Of(FromHost(x))), norm.Expected(x), 1e-14));
  }
  EXPECT_GT(runtime()->stats().replays, 0);
  const TestRuntime small(GetParam(), {.device_memory = size_t{1} << 20});
  const Matrix tall = norm.Of(FromHost(RandomHost(9001, 33, 1)));
  EXPECT_TRUE(BitEqual(*small.Get(tall), *Get(tall)));
  EXPECT_GT(small.Steps("LayerNorm"), 1);
}

TEST(NormShapeTest, SaysWhatDoesNotFit) {
  const auto refuses = [](const Matrix& result, std::string_view text) {
    return Fails(result.status(), absl::StatusCode::kInvalidArgument, text);
  };
  const Matrix x = Fill(4, 6, 1);
  const Matrix row = Fill(1, 6, 1);
  EXPECT_TRUE(refuses(LayerNorm(x, x, row), "the scale must be one row"));
  EXPECT_TRUE(refuses(LayerNorm(x, row, Fill(1, 5, 1)), "the shift must be one row"));
  EXPECT_TRUE(refuses(RmsNorm(x, row, -1), "epsilon"));
  EXPECT_TRUE(refuses(RmsNorm(x, row, kNan), "epsilon"));
  EXPECT_TRUE(refuses(RmsNorm(x, Cast(row, DType::kHalf)), "types differ"));
  EXPECT_TRUE(refuses(RmsNorm(Cast(x, DType::kInt32), Cast(row, DType::kInt32)), "use Cast"));
}

}  // namespace
}  // namespace weir::sequences
