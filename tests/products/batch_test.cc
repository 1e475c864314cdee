#include "tests/products/operands.h"

namespace weir {
namespace {

using testing::HasSubstr;

class BatchMatMulTest : public RuntimeTest {};

TEST_P(BatchMatMulTest, MultipliesEachPair) {
  const Matrix a = MatrixFrom({{1, 2}, {3, 4}});
  const Matrix b = MatrixFrom({{5}, {6}, {7}, {8}});
  EXPECT_EQ(Cells(BatchMatMul(a, b, 2)), (std::vector<double>{17, 53}));
  EXPECT_EQ(Cells(BatchMatMul(a, a, 2, {.transpose_a = true})),
            (std::vector<double>{1, 2, 2, 4, 9, 12, 12, 16}));
  EXPECT_EQ(Cells(BatchMatMul(a, a, 2, {.transpose_b = true})), (std::vector<double>{5, 25}));
  EXPECT_EQ(Cells(BatchMatMul(Fill(4, 0, 1), Fill(0, 1, 1), 2)), std::vector<double>(4));
}

// The cells are small integers, so every type has the sums exactly.
TEST_P(BatchMatMulTest, EveryTypeAndLayoutGivesWhatLoopsDo) {
  std::mt19937_64 random(3);
  for (int round = 0; round < 32; ++round) {
    const DType dtype = kAllFloatingTypes[round % 4];
    const BatchMatMulOptions options = {(round & 4) != 0, (round & 8) != 0,
                                        dtype == DType::kDouble ? dtype : DType::kFloat};
    const auto side = [&] {
      return static_cast<int64_t>(round < 16 ? 64 + random() % 9 * 8 : 1 + random() % 99);
    };
    const int64_t batches = 1 + random() % 4;
    const int64_t m = side(), k = side(), n = side();
    std::vector<double> a(batches * m * k), b(batches * k * n), expected(batches * m * n);
    for (std::vector<double>* cells : {&a, &b})
      std::ranges::generate(*cells, [&] { return static_cast<double>(random() % 17) - 8; });
    for (int64_t cell = 0; cell < std::ssize(expected); ++cell) {
      const int64_t i = cell / n % m, j = cell % n;
      const double* const left = &a[cell / (m * n) * m * k];
      const double* const right = &b[cell / (m * n) * k * n];
      for (int64_t t = 0; t < k; ++t)
        expected[cell] += left[options.transpose_a ? t * m + i : i * k + t] *
                          right[options.transpose_b ? j * k + t : t * n + j];
    }
    const auto stack = [&](const std::vector<double>& cells, int64_t cols) {
      return FromHost(HostOf(std::ssize(cells) / cols, cols, cells, dtype));
    };
    const Matrix product = BatchMatMul(stack(a, options.transpose_a ? m : k),
                                       stack(b, options.transpose_b ? k : n), batches, options);
    ASSERT_TRUE(Near(Cells(product), expected)) << Lineage(product);
  }
}

TEST_P(BatchMatMulTest, ABatchLargerThanTheBudgetHasTheSameBits) {
  if (GetParam() == TestDevice::kChecked) GTEST_SKIP() << "too large";
  const TestRuntime small(GetParam(), {.device_memory = 240 << 20});
  constexpr int64_t kBatches = 100003;
  const Matrix a = FromHost(RandomHost(kBatches * 27, 1, 1, DType::kFloat));
  const Matrix b = FromHost(RandomHost(kBatches, 31, 2, DType::kFloat));
  const Matrix sums = Sum(BatchMatMul(a, b, kBatches), Axis::kEachRow);
  EXPECT_TRUE(HaveSameBits(small.Get(sums), Get(sums)));
}

TEST(BatchMatMulErrorTest, NamesTheCause) {
  const Matrix x = Fill(6, 3, 1);
  EXPECT_OK(BatchMatMul(x, x, 2).status());
  EXPECT_THAT(BatchMatMul(x, x, 0).status().message(), HasSubstr("from 1 to"));
  EXPECT_THAT(BatchMatMul(x, x, 4).status().message(), HasSubstr("must divide"));
  EXPECT_THAT(BatchMatMul(x, x, 3).status().message(), HasSubstr("inner sizes differ"));
}

WEIR_ON_EVERY_DEVICE(BatchMatMulTest);

}  // namespace
}  // namespace weir
