// What the planner fuses, and what it keeps apart.

#include <latch>
#include <thread>

#include "tests/support/runtime_test.h"

namespace weir {
namespace {

using testing::HasSubstr;

constexpr Axis kRows = Axis::kEachRow;

Matrix Random(int64_t rows, int64_t cols) { return FromHost(RandomHost(rows, cols, rows + cols)); }

// How many steps read a matrix of this shape.
int Passes(const Matrix& result, const std::string& shape) {
  const std::string text = Explain(result);
  int passes = 0;
  for (size_t at = text.find("  reads"); at != std::string::npos;
       at = text.find("  reads", at + 1)) {
    passes += text.substr(at, text.find('\n', at) - at).ends_with(shape + " double") ? 1 : 0;
  }
  return passes;
}

TEST(PlanTest, RowProgramsMakeOnePassOverX) {
  const Matrix x = Random(500, 24);
  const Matrix w = Random(500, 1);
  const Matrix v = Random(24, 1);
  const Matrix centres = Random(5, 24);
  const Matrix distances = SumOfSquares(x, kRows) - 2 * MatMul(x, Transpose(centres)) +
                           Transpose(SumOfSquares(centres, kRows));
  for (const Matrix& result :
       {Softmax(2 * x), (x - Mean(x, kRows)) / Sqrt(Variance(x, kRows) + 1e-5) * Transpose(v),
        ArgMin(distances, kRows), MatMul(Transpose(x), w * MatMul(x, v)),
        MatMul(Transpose(x), Sigmoid(MatMul(x, v)) - w), Sum(Pow(MatMul(x, v) - w, 2)),
        MatMul(Transpose(x), Softmax(MatMul(x, Transpose(centres))) - Random(500, 5)),
        Sum(x / Max(x, kRows), Axis::kEachCol), Max(x) - Min(x) + StandardDeviation(x)}) {
    EXPECT_EQ(Passes(result, "500x24"), 1) << Explain(result);
  }
}

TEST(PlanTest, RowsTooWideForABlockTakeSeveralPasses) {
  EXPECT_EQ(Passes(Softmax(Random(2, 8000)), "2x8000"), 1);
  EXPECT_EQ(Passes(Softmax(Random(2, 40000)), "2x40000"), 3);
}

TEST(PlanTest, ACheapValueIsComputedAgainRatherThanStored) {
  const Matrix x = Exp(Random(100, 50));
  EXPECT_THAT(Explain(Sum(x / Sum(x))), HasSubstr("steps: 2, bytes moved: 80024\n"));
  // With four inputs, storing it moves less.
  const Matrix y = Random(100, 50) + Random(100, 50) + Random(100, 50) + Random(100, 50);
  EXPECT_THAT(Explain(Sum(y / Sum(y))), HasSubstr("steps: 2, bytes moved: 240024\n"));
}

TEST(ExplainTest, ShowsStepsBytesAndSource) {
  const Matrix x = Random(4, 2);
  const Matrix result = Sum(Slice(x, {0, 3}) * 2);
  EXPECT_EQ(Explain(result),
            "v0: Input, 4x2 double\n"
            "step 1: fused Multiply, Sum (56 bytes)\n"
            "  reads  a view of v0, 3x2 double\n"
            "  writes v4, 1x1 double\n"
            "result: v4, 1x1 double\n"
            "steps: 1, bytes moved: 56\n");
  EXPECT_THAT(Explain(result, {.source = true}), HasSubstr("scalar::Multiply<double>"));
  EXPECT_THAT(Explain(MatMul(x, x)), HasSubstr("error: MatMul(4x2 double, 4x2 double)"));
}

TEST(ExplainTest, ATasksNameStaysText) {
  const Task task({.name = "a\"];\nb\\"}, [](const TaskContext&) { return absl::OkStatus(); });
  EXPECT_EQ(Explain(task.Apply({Random(1, 1)}, {1, 1}), {.graphviz = true}),
            "digraph plan {\n"
            "  v0 [label=\"v0: Input, 1x1 double\"];\n"
            R"x(  step1 [shape=box, label="a\\\"];\\nb\\\\ (16 bytes)"];)x"
            "\n"
            "  v0 -> step1;\n"
            "  v2 [label=\"v2, 1x1 double\"];\n"
            "  step1 -> v2;\n"
            "}\n");
}

class FusionTest : public RuntimeTest {};
WEIR_ON_EVERY_DEVICE(FusionTest);

TEST_P(FusionTest, SeveralResultsShareOnePass) {
  const Matrix x = MatrixFrom({{1, 2}, {3, 6}});
  const auto results =
      WhenAll(runtime()->Submit({x * 2, Sum(x * 2), Max(x, kRows), Mean(x, Axis::kEachCol)}))
          .Get(kPatience);
  ASSERT_OK(results);
  EXPECT_TRUE(Near(CellsOf((*results)[0]), {2, 4, 6, 12}));
  EXPECT_TRUE(Near(CellsOf((*results)[1]), {24}));
  EXPECT_TRUE(Near(CellsOf((*results)[2]), {2, 6}));
  EXPECT_TRUE(Near(CellsOf((*results)[3]), {2, 4}));
  EXPECT_EQ(runtime()->stats().steps, 1);
}

TEST_P(FusionTest, ResultsOfOneKernelFailSeparately) {
  const Matrix x = Uniformly(3, 3, 2);
  const Matrix too_large = MatMul(Fill(3, int64_t{1} << 40, 1), Fill(int64_t{1} << 40, 3, 1));
  // One fails after the kernel is launched, and one before.
  for (const Matrix& bad : {Solve(x, x), too_large}) {
    auto futures = runtime()->Submit({Sum(x * bad), Sum(x * Uniformly(3, 3, 5))});
    EXPECT_FALSE(futures[0].Get(kPatience).ok());
    EXPECT_EQ(futures[1].Get(kPatience)->at(0, 0), 90);
  }
  EXPECT_EQ(runtime().Steps("Multiply+Sum+Multiply+Sum"), 2);
}

TEST_P(FusionTest, ACachedValueIsReadAndASmallCostlyOneIsKept) {
  const Matrix x = Random(200, 64);
  const Matrix scores = MatMul(x, Random(64, 1));
  EXPECT_OK(Get(Min(Sigmoid(scores))));
  EXPECT_EQ(runtime()->stats().steps, 1);
  const std::string plan = runtime()->Explain(Max(Tanh(scores)));
  EXPECT_THAT(plan, HasSubstr("cached MatMul"));
  EXPECT_THAT(plan, HasSubstr("bytes moved: 1608"));
}

TEST_P(FusionTest, ASumOfThousandsOfMatricesIsSplit) {
  constexpr int kCount = 2000;
  constexpr size_t kBytes = 512 * sizeof(double);
  Matrix total = Uniformly(16, 32, 0);
  for (int i = 1; i < kCount; ++i) total = total + Uniformly(16, 32, i);
  for (const size_t budget : {size_t{0}, 20 * kBytes, 3 * kBytes}) {
    const TestRuntime runtime(GetParam(), {.device_memory = budget});
    EXPECT_THAT(runtime.Cells(total), testing::Each(kCount * (kCount - 1) / 2));
    EXPECT_LT(runtime->stats().steps, budget == 0           ? kCount / 20
                                      : budget > 3 * kBytes ? kCount / 5
                                                            : kCount);
  }
}

class CudaCompileTest : public testing::Test {
  void SetUp() override { NeedGpu(); }
};

TEST_F(CudaCompileTest, ThreadsScalarsAndShapesShareTwoCompilations) {
  const TestRuntime runtime(TestDevice::kCuda, {.kernel_cache = ""});
  std::latch start(16);
  std::vector<std::jthread> threads(16);
  for (int thread = 0; thread < 16; ++thread) {
    threads[thread] = std::jthread([&, thread] {
      start.arrive_and_wait();
      for (int i = thread; i < 1000; i += 16) {
        const Matrix x = Uniformly(2 + i % 200, 2 + i % 200 / 3, 3);
        EXPECT_THAT(runtime.Cells(x * (i / 8.0) + 1), testing::Each(3 * (i / 8.0) + 1));
      }
    });
  }
  threads.clear();
  EXPECT_EQ(runtime->stats().compilations, 2);
}

TEST_F(CudaCompileTest, OtherRequestsGoOnDuringACompilation) {
  const TestRuntime runtime(TestDevice::kCuda, {.kernel_cache = ""});
  const Matrix x = Uniformly(64, 64, 1);
  EXPECT_OK(runtime.Get(x + 0));
  Matrix slow = x;
  for (int i = 0; i < 20; ++i) slow = Tan(slow);
  const Future<HostMatrix> compiling = runtime->Submit(slow);
  EXPECT_OK(runtime.Get(x + 1));
  EXPECT_FALSE(compiling.IsReady());
}

}  // namespace
}  // namespace weir
