// Solve with many right-hand sides, which a CPU scales a block at a time.

#include <cmath>
#include <limits>
#include <vector>

#include "tests/support/runtime_test.h"

namespace weir {
namespace {

constexpr int kUnknowns = 3;
constexpr int kSides = 600;

// Its rows are exchanged and scaled apart, and (1, 2, 3) solves it for (8, 1792, 6).
Matrix ScaledSystem(DType dtype) {
  return MatrixFrom({{0, 1, 2}, {1024, 0, 256}, {1, 1, 1}}, dtype);
}

// Each side is that one, times a power of two.
std::vector<double> SidesTimes(const std::vector<int>& exponents) {
  std::vector<double> cells;
  for (const double cell : {8, 1792, 6}) {
    for (const int exponent : exponents) cells.push_back(std::ldexp(cell, exponent));
  }
  return cells;
}

class SolveSidesTest : public RuntimeTest {};
WEIR_ON_EVERY_DEVICE(SolveSidesTest);

TEST_P(SolveSidesTest, EachOfManySidesKeepsItsOwnSize) {
  for (const DType dtype : kFloatTypes) {
    const int most = dtype == DType::kFloat ? 127 : 1023;
    // An ordinary side, a large one, the largest, and a subnormal one.
    for (const int odd : {0, most / 2 + 10, most - 11, -most - 12}) {
      std::vector<int> exponents(kSides);
      for (int side = 0; side < kSides; ++side)
        exponents[side] = side == 300 ? odd : side % 41 - 20;
      const Matrix b = FromHost(HostOf(kUnknowns, kSides, SidesTimes(exponents), dtype));
      const std::vector<double> x = Cells(Solve(ScaledSystem(dtype), b));
      ASSERT_EQ(x.size(), kUnknowns * kSides);
      for (int i = 0; i < kUnknowns * kSides; ++i) {
        const int row = i / kSides;
        ASSERT_NEAR(std::ldexp(x[i], -exponents[i % kSides]), row + 1, 1e-3) << odd << " at " << i;
      }
    }
  }
}

TEST_P(SolveSidesTest, ACellThatIsNotFiniteIsFoundInAnyOfManySides) {
  for (const DType dtype : kFloatTypes) {
    for (const double bad : {std::numeric_limits<double>::quiet_NaN(), -HUGE_VAL}) {
      for (const int place : {0, 255, kSides + 256, kUnknowns * kSides - 1}) {
        std::vector<double> cells = SidesTimes(std::vector<int>(kSides));
        cells[place] = bad;
        const Matrix b = FromHost(HostOf(kUnknowns, kSides, cells, dtype));
        EXPECT_TRUE(
            Fails(Get(Solve(ScaledSystem(dtype), b)), absl::StatusCode::kInvalidArgument, "NaN"))
            << place;
      }
    }
  }
}

}  // namespace
}  // namespace weir
