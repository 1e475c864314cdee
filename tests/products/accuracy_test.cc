#include <cmath>
#include <limits>
#include "tests/products/operands.h"

namespace weir {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

class ProductAccuracyTest : public RuntimeTest {
 protected:
  bool IsOnGpu() const { return GetParam() == TestDevice::kCuda; }

  void CheckRandomShapes(TestRuntime& on, int count) {
    const auto side = [&](double most) {
      const auto length = static_cast<int64_t>(std::pow(most, std::sqrt(Draw(0, 1))));
      return random_() % 2 == 0 ? length : (length + 7) / 8 * 8;
    };
    for (int i = 0; i < count; ++i) {
      const DType dtype = kTensorTypes[i % 3];
      const double most = IsOnGpu() ? 2500 : 150;
      const Matrix a = InAnyLayout(side(most), side(most), dtype, random_);
      const Matrix b = InAnyLayout(a.cols(), side(most), dtype, random_);
      const DType result = random_() % 3 == 0 ? DType::kFloat : dtype;
      const Matrix product = MatMul(a, b, {.result = result});
      ASSERT_EQ(product.dtype(), result);
      ASSERT_TRUE(IsWithinBound(on, product, a, b));
    }
  }

  double Draw(double low, double high) {
    return std::uniform_real_distribution(low, high)(random_);
  }
  // With all 24 bits in use, and an exponent in that range.
  double Spread(int low, int high) {
    return std::ldexp(Draw(1, 2), static_cast<int>(std::floor(Draw(low, high)))) *
           (random_() % 2 == 0 ? 1 : -1);
  }

  template <typename Cell>
  static Matrix Floats(int64_t rows, int64_t cols, Cell cell) {
    std::vector<double> cells(rows * cols);
    for (int64_t i = 0; i < rows * cols; ++i) cells[i] = cell(i / cols, i % cols);
    return FromHost(HostOf(rows, cols, cells, DType::kFloat));
  }

  // A GPU has one kernel for a few rows, and another for many.
  std::vector<int64_t> Heights() const { return {9, IsOnGpu() ? 3000 : 70}; }

  std::mt19937_64 random_{18};
};

TEST_P(ProductAccuracyTest, AnyShapeTypeAndLayoutIsWithinTheBound) {
  CheckRandomShapes(runtime(), IsOnGpu() ? 90 : 45);
}

TEST_P(ProductAccuracyTest, ACardWithoutWeirsKernelsIsWithinItToo) {
  if (!IsOnGpu()) GTEST_SKIP() << "needs a GPU";
  const AsOlderCard ampere(80);
  TestRuntime older(GetParam());
  CheckRandomShapes(older, 24);
}

TEST_P(ProductAccuracyTest, ALongSumWithAFewResultsIsWithinIt) {
  for (const DType dtype : kTensorTypes) {
    for (const auto& [rows, cols] : {std::pair{1, 1}, {3, 50}, {64, 64}, {70, 49}}) {
      const Matrix a = InAnyLayout(rows, 20011, dtype, random_);
      const Matrix b = InAnyLayout(20011, cols, dtype, random_);
      EXPECT_TRUE(IsWithinBound(runtime(), MatMul(a, b), a, b));
    }
  }
}

TEST_P(ProductAccuracyTest, FloatsOfAnyRangeAreWithinItCellByCell) {
  struct Ranges {
    int a_low, a_high, b_low, b_high;
  };
  // All over; subnormal times huge; near underflow; near overflow, and either side of 2^80.
  for (const Ranges at : {Ranges{-60, 55, -60, 55},
                          {-149, -120, 100, 127},
                          {100, 127, -149, -140},
                          {-80, -60, -80, -60},
                          {55, 59, 55, 59},
                          {36, 40, 36, 40}}) {
    for (const int64_t rows : Heights()) {
      const Matrix a =
          Floats(rows, 64, [&](int64_t, int64_t) { return Spread(at.a_low, at.a_high); });
      const Matrix b =
          Floats(64, 200, [&](int64_t, int64_t) { return Spread(at.b_low, at.b_high); });
      EXPECT_TRUE(IsWithinBound(runtime(), MatMul(a, b), a, b)) << at.a_low;
    }
  }
}

TEST_P(ProductAccuracyTest, TermsThatCancelOrAreDwarfedAreWithinIt) {
  for (const int64_t rows : Heights()) {
    for (const double size : {1.0, 0x1p45}) {
      const Matrix a = Floats(rows, 128, [&](int64_t row, int64_t k) {
        if (row % 2 == 0) return size * (k < 64 ? 1 : -1) * (1 + Draw(0, 0x1p-20));
        return size * (k % 16 == row % 16 ? 1 : 0x1.fffffep-26);
      });
      const Matrix b = Floats(128, 100, [&](int64_t, int64_t) { return size * Draw(1.99, 2); });
      EXPECT_TRUE(IsWithinBound(runtime(), MatMul(a, b), a, b));
    }
  }
}

TEST_P(ProductAccuracyTest, InfinitiesAndNansGoWhereArithmeticSendsThem) {
  const auto cell = [&](int64_t, int64_t) {
    constexpr double kOdd[] = {kInfinity, -kInfinity, std::numeric_limits<double>::quiet_NaN()};
    const uint64_t draw = random_() % 400;
    return draw < 3 ? kOdd[draw] : draw < 100 ? static_cast<double>(draw % 3) - 1 : Spread(-5, 5);
  };
  for (const int64_t rows : Heights()) {
    for (const DType dtype : kTensorTypes) {
      const Matrix a = Cast(Floats(rows, 77, cell), dtype);
      const Matrix b = Cast(Floats(77, 130, cell), dtype);
      EXPECT_TRUE(IsWithinBound(runtime(), MatMul(a, b), a, b));
    }
  }
}

TEST_P(ProductAccuracyTest, APermutationMovesEveryFloatExactly) {
  constexpr int64_t kSide = 200;
  const Matrix order =
      Floats(kSide, kSide, [](int64_t i, int64_t j) { return j == i * 7 % kSide; });
  for (const int64_t rows : Heights()) {
    const Matrix x = Floats(rows, kSide, [&](int64_t row, int64_t col) {
      if (row == 0 && col < 2) return col == 0 ? 0x1.fffffep127 : 0x1p-149;
      return Spread(-149, row % 2 == 0 ? 127 : 70);
    });
    const std::vector<double> cells = Cells(x);
    std::vector<double> moved(cells.size());
    for (int64_t i = 0; i < rows * kSide; ++i) moved[i - i % kSide + i * 7 % kSide] = cells[i];
    EXPECT_TRUE(Near(Cells(MatMul(x, order)), moved));
    EXPECT_TRUE(Near(Cells(Transpose(MatMul(Transpose(order), Transpose(x)))), moved));
  }
}

TEST_P(ProductAccuracyTest, IntegersAreExactWhileTheirSumsFit) {
  for (const int64_t rows : Heights()) {
    for (const int bits : {1, 9, 17}) {
      const auto whole = [&](int size) { return std::round(std::ldexp(Draw(-1, 1), size)); };
      const Matrix a = Floats(rows, 64, [&](int64_t, int64_t) { return whole(bits); });
      const Matrix b = Floats(64, 90, [&](int64_t, int64_t) { return whole(18 - bits); });
      EXPECT_TRUE(Near(Cells(MatMul(a, b)),
                       Cells(MatMul(Cast(a, DType::kDouble), Cast(b, DType::kDouble)))));
    }
  }
}

// In half, 2,048 + 1 is 2,048, and 65,504 is the largest number.
TEST_P(ProductAccuracyTest, SixteenBitSumsAreRoundedOnceInPartsAndPanelsToo) {
  const TestRuntime small(GetParam(), {.device_memory = 4 << 20});
  constexpr int64_t kTerms = 60000;
  std::vector<double> cells(kTerms * 40, 0x1p-6);
  std::fill_n(cells.begin(), 80, 60000);
  std::fill_n(cells.end() - 80, 80, -60000);
  const Matrix x = FromHost(HostOf(kTerms, 40, cells, DType::kHalf));
  const Matrix ones = Uniformly(kTerms, 8, 1, DType::kHalf);
  const std::vector<double> expected(320, Half((kTerms - 4) / 64.0));
  const Matrix bound = RBind({Slice(x, {0, 20000}), Slice(x, {20000, kTerms})});
  EXPECT_TRUE(Near(small.Cells(MatMul(Transpose(x), ones)), expected));
  EXPECT_TRUE(Near(small.Cells(MatMul(Transpose(Slice(ones, {0, kTerms})), x)), expected));
  EXPECT_TRUE(Near(Cells(MatMul(Uniformly(8, kTerms, 1, DType::kHalf), bound)), expected));
  EXPECT_TRUE(Near(small.Cells(MatMul(Uniformly(1, kTerms, 1, DType::kHalf), x)),
                   std::vector(40, expected[0])));
}

TEST_P(ProductAccuracyTest, ARowHasTheSameBitsInAnyCompany) {
  if (runtime()->devices()[0].compute_capability != 90) GTEST_SKIP() << "needs Weir's own kernels";
  for (const DType dtype : kTensorTypes) {
    for (const auto& [terms, cols] : {std::pair{384, 1152}, {515, 77}, {5000, 64}}) {
      std::vector<double> cells = CellsOf(RandomHost(2100, terms, 1));
      cells[terms + 5] = kInfinity;
      const auto first = [&](int64_t rows) {
        return FromHost(HostOf(rows, terms, {cells.begin(), cells.begin() + rows * terms}, dtype));
      };
      const Matrix weights = InAnyLayout(terms, cols, dtype, random_);
      const Matrix all = MatMul(first(2100), weights);
      ASSERT_OK(Get(all));
      for (const int64_t rows : {1, 2, 9, 17, 64, 65, 300})
        EXPECT_TRUE(HaveSameBits(Get(MatMul(first(rows), weights)), Get(Slice(all, {0, rows}))))
            << rows << " rows of " << all;
    }
  }
}

TEST(ProductErrorTest, NamesAResultTypeThatIsNotOffered) {
  const Matrix x = Fill(2, 2, 1, DType::kFloat);
  EXPECT_THAT(MatMul(x, x, {.result = DType::kHalf}).status().message(),
              testing::HasSubstr("the result must have the operands' type"));
  const Matrix whole = Fill(2, 2, 1, DType::kInt32);
  EXPECT_THAT(MatMul(whole, whole).status().message(), testing::HasSubstr("use Cast"));
}

WEIR_ON_EVERY_DEVICE(ProductAccuracyTest);

}  // namespace
}  // namespace weir
