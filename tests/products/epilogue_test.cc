#include <functional>
#include "tests/products/operands.h"

namespace weir {
namespace {

using testing::HasSubstr;
using testing::Not;

class EpilogueTest : public RuntimeTest {
 protected:
  static Matrix Input(int64_t rows, int64_t cols, uint64_t seed, DType dtype = DType::kHalf) {
    return FromHost(RandomHost(rows, cols, seed, dtype));
  }
};

TEST_P(EpilogueTest, BiasActivationAndResidualAreOneStepWithTheProduct) {
  for (const DType dtype : kTensorTypes) {
    const Matrix x = Input(100, 96, 1, dtype);
    const Matrix y =
        Gelu(MatMul(x, Transpose(Input(96, 96, 2, dtype))) + Input(1, 96, 3, dtype)) + x;
    EXPECT_THAT(runtime()->Explain(y), HasSubstr("fused MatMul, Add, Gelu, Add"));
    ASSERT_OK(Get(y));
  }
  EXPECT_EQ(runtime().Steps("MatMul+Add+Gelu+Add"), 3);
  EXPECT_EQ(runtime().Steps("MatMul"), 0);
}

TEST_P(EpilogueTest, FusingChangesNoBit) {
  const TestRuntime fused(GetParam(), {.reuse = false});
  const TestRuntime apart(GetParam(), {.fusion = false});
  std::mt19937_64 random(5);
  const int64_t most = GetParam() == TestDevice::kCuda ? 2000 : 60;
  for (int round = 0; round < 18; ++round) {
    const DType dtype = kTensorTypes[round % 3];
    const auto side = [&] {
      return static_cast<int64_t>(48 + random() % most) / (1 + round % 2 * 7) * (1 + round % 2 * 7);
    };
    const int64_t rows = round % 7 == 0 ? 1 + round / 3 : side();
    const int64_t cols = round % 4 == 3 ? 48 : side();
    const int64_t terms = round % 4 == 3 ? 4000 : 16 + side() / 4;
    const auto some = [&](int64_t r, int64_t c) { return InAnyLayout(r, c, dtype, random); };
    const Matrix p = MatMul(some(rows, terms), some(terms, cols));
    const std::function<Matrix()> formulas[] = {
        [&] { return Gelu(p + some(1, cols)) + some(rows, cols); },
        [&] { return some(rows, 1) * Relu(p * 0.25 - some(1, 1)) / 3; },
        [&] { return Cast(p * Sigmoid(p), DType::kFloat) + 0.1; },
        [&] { return Cast(Where(some(rows, cols) > 0, p, -2), DType::kUint8); },
        [&] {
          const auto numbers = [](int64_t count) { return Sequence(count, 3, 2, DType::kInt64); };
          return Where(numbers(rows) >= Transpose(numbers(cols)), p, -9);
        },
        [&] { return Tanh(p) * MatMul(some(rows, terms), some(terms, cols)); }};
    const Matrix y = formulas[(round + round / 6) % 6]();
    ASSERT_TRUE(HaveSameBits(fused.Get(y), apart.Get(y))) << Lineage(y);
  }
  const auto has_epilogue = [](const auto& entry) { return entry.first.starts_with("MatMul+"); };
  EXPECT_GE(std::ranges::count_if(fused->stats().operators, has_epilogue), 5);
}

TEST_P(EpilogueTest, AProductThatOthersNeedIsStored) {
  const Matrix p = MatMul(Input(64, 64, 1), Input(64, 64, 2));
  EXPECT_THAT(runtime()->Explain(MatMul(Relu(p), p)), Not(HasSubstr("fused")));
}

TEST_P(EpilogueTest, AProductIsFusedUntilASecondRequestAsksForIt) {
  const Matrix x = runtime()->Materialize(Input(300, 64, 1));
  const Matrix w = runtime()->Materialize(Input(64, 64, 2));
  ASSERT_OK(Get(MatMul(x, w) + 1));
  EXPECT_EQ(runtime().Steps("MatMul+Add"), 1);
  for (const double shift : {1, 2, 3, 4}) ASSERT_OK(Get(MatMul(x, w) + shift));
  EXPECT_EQ(runtime().Steps("MatMul"), 1);
  EXPECT_EQ(runtime().Steps("MatMul+Add"), 1);
}

TEST_P(EpilogueTest, ASumOverRowsIsComputedOnceWhateverFollowsIt) {
  const Matrix x = Input(300, 64, 1, DType::kFloat);
  for (const double count : {299, 300}) ASSERT_OK(Get(MatMul(Transpose(x), x) / count));
  EXPECT_EQ(runtime().Steps("MatMul"), 1);
  EXPECT_EQ(runtime().Steps("MatMul+Divide"), 0);
}

TEST_P(EpilogueTest, ALayerIsReplayedUnderDefaultOptionsWithEachRequestsNumbers) {
  if (GetParam() == TestDevice::kCuda && runtime()->devices()[0].compute_capability != 90)
    GTEST_SKIP() << "needs Weir's own kernels";
  const TestRuntime stepwise(GetParam(), {.replay = false});
  for (const DType dtype : {DType::kHalf, DType::kFloat}) {
    const Matrix w = Input(512, 1000, 1, dtype);
    const Matrix bias = Input(1, 1000, 2, dtype);
    const int64_t before = runtime()->stats().replays;
    for (int round = 0; round < 12; ++round) {
      const auto layer = [&] {
        return Relu(MatMul(Input(24, 512, round, dtype), w) * (round + 2) + bias);
      };
      const Matrix y = layer();
      ASSERT_TRUE(HaveSameBits(Get(y), stepwise.Get(layer())));
    }
    if (GetParam() == TestDevice::kCuda) {
      EXPECT_GT(runtime()->stats().replays, before);
    }
  }
}

TEST_P(EpilogueTest, SlicesOfColumnsAreNotCopiedForAProduct) {
  const Matrix x = Input(200, 256, 1);
  const Matrix left = Slice(x, {0, 200}, {64, 192});
  const Matrix y = MatMul(left, Transpose(Slice(x, {0, 200}, {128, 256})));
  EXPECT_THAT(runtime()->Explain(y), HasSubstr("steps: 1,"));
  EXPECT_TRUE(IsWithinBound(runtime(), y, left, Transpose(Slice(x, {0, 200}, {128, 256}))));
}

WEIR_ON_EVERY_DEVICE(EpilogueTest);

}  // namespace
}  // namespace weir
