// Long runs: their memory and their work.

#include <cmath>

#include "tests/support/runtime_test.h"

namespace weir {
namespace {

class LoopsTest : public RuntimeTest {
 protected:
  void SetUp() override {
    RuntimeTest::SetUp();
    if (GetParam() == TestDevice::kChecked) GTEST_SKIP() << "its delays add up to minutes";
  }
};
WEIR_ON_EVERY_DEVICE(LoopsTest);

TEST_P(LoopsTest, AMillionStepsWithMaterializeTakeConstantMemory) {
  constexpr int kSteps = 1000000;
  Matrix x = Uniformly(4, 1, 0);
  size_t early = 0;
  for (int i = 0; i < kSteps; ++i) {
    x = runtime()->Materialize(x + 1);
    if (i == kSteps / 10) early = HeapBytes();
  }
  EXPECT_EQ(Scalar(Max(x)), kSteps);
  EXPECT_LT(HeapBytes(), early + (1 << 20));  // About a byte a step.
}

TEST_P(LoopsTest, RequestsThatNeverRepeatTakeFlatMemoryAndWork) {
  constexpr int kRequests = 10000;
  const TestRuntime runtime(GetParam(), {.cache_memory = 64 << 10});
  const Matrix w = Uniformly(20, 20, 1);
  const auto serve = [&](int first) {
    for (int i = first; i < first + kRequests; ++i) {
      // The cache can tell that half of them will not come back.
      const Matrix query = i % 2 == 0 ? Uniformly(1, 20, i) : Fill(1, 20, i);
      EXPECT_EQ(runtime.Cells(MatMul(query, w))[0], 20.0 * i);
    }
    return runtime->stats();
  };
  serve(0);
  const RuntimeStats early = serve(kRequests);
  const size_t heap = HeapBytes();
  const RuntimeStats late = serve(2 * kRequests);
  EXPECT_GT(early.cached_bytes, 60 << 10);
  EXPECT_LT(HeapBytes(), heap + (256 << 10));
  EXPECT_LE(late.allocations, early.allocations + 16);
  EXPECT_EQ(late.steps - early.steps, early.steps / 2);
  EXPECT_EQ(late.reuse_hits, 0);
}

// The second difference, with zeros past the ends.
Matrix Laplacian(const Matrix& v) {
  const Matrix zero = Fill(1, 1, 0);
  return 2 * v - RBind({zero, Slice(v, {0, v.rows() - 1})}) -
         RBind({Slice(v, {1, v.rows()}), zero});
}

// Solves for a unit load on the first of `n` cells, which takes n turns. Gives the steps.
int64_t ConjugateGradients(TestDevice device, int64_t n, bool reuse) {
  const TestRuntime runtime(device, {.device_memory = 20 * n * sizeof(double),
                                     .host_memory = 60 * n * sizeof(double),
                                     .reuse = reuse});
  std::vector<double> load(n);
  load[0] = 1;
  Matrix r = FromHost(HostOf(n, 1, load));
  Matrix p = r;
  Matrix x = Fill(n, 1, 0);
  Matrix squares = Sum(r * r);
  std::vector<double> residuals;  // Each as a multiple of what it should be, until the last.
  for (int64_t turn = 0; turn < n; ++turn) {
    const Matrix ap = Laplacian(p);
    const Matrix alpha = squares / Sum(p * ap);
    x = x + alpha * p;
    r = r - alpha * ap;
    const Matrix next = Sum(r * r);
    p = r + next / squares * p;
    squares = next;
    residuals.push_back(std::sqrt(runtime.Scalar(squares)) * static_cast<double>(turn + 2));
  }
  std::vector<double> expected(n, 1);
  expected.back() = 0;
  EXPECT_TRUE(Near(residuals, expected, 1e-7));
  for (int64_t i = 0; i < n; ++i)
    expected[i] = static_cast<double>(n - i) / static_cast<double>(n + 1);
  EXPECT_TRUE(Near(runtime.Cells(x), expected, 1e-9));
  return runtime->stats().steps;
}

TEST_P(LoopsTest, ConjugateGradientsThatSubmitOnlyTheResidualTakeLinearWork) {
  for (const bool reuse : {true, false}) {
    const int64_t few = ConjugateGradients(GetParam(), 256, reuse);
    const int64_t many = ConjugateGradients(GetParam(), 1024, reuse);
    EXPECT_LT(many, few * 5);
    EXPECT_LT(many, 1024 * 25);
  }
}

}  // namespace
}  // namespace weir
