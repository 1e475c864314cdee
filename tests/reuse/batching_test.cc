// Like steps of one request as one step.

#include "examples/ridge.h"
#include "tests/support/tasks.h"

namespace weir {
namespace {

class BatchingTest : public RuntimeTest {
 protected:
  // Submits them at once, checks each against its own unbatched request, and gives the steps taken.
  int64_t StepsFor(const std::vector<Matrix>& results, const std::string& name) {
    const TestRuntime plain(TestDevice::kCpu, {.batching = false});
    const int64_t before = runtime().Steps(name);
    std::vector<Future<HostMatrix>> futures = runtime()->Submit(results);
    for (size_t i = 0; i < results.size(); ++i) {
      const absl::StatusOr<HostMatrix> result = futures[i].Get(kPatience);
      const absl::StatusOr<HostMatrix> expected = plain.Get(results[i]);
      EXPECT_EQ(result.status(), expected.status());
      if (!result.ok() || !expected.ok()) continue;
      EXPECT_TRUE(Near(CellsOf(*result), CellsOf(*expected),
                       result->dtype() == DType::kFloat ? 1e-4 : 1e-12))
          << results[i];
    }
    return runtime().Steps(name) - before;
  }

  Matrix Input(int64_t rows, int64_t cols, DType dtype = DType::kDouble, bool is_flipped = false) {
    return is_flipped ? Transpose(Input(cols, rows, dtype))
                      : FromHost(RandomHost(rows, cols, ++seed_, dtype));
  }

 private:
  uint64_t seed_ = 0;
};
WEIR_ON_EVERY_DEVICE(BatchingTest);

TEST_P(BatchingTest, ProductsThatShareAnOperandBecomeOne) {
  for (const DType dtype : kFloatTypes) {
    for (const bool is_flipped : {false, true}) {
      const Matrix shared = Input(301, 270, dtype, is_flipped);
      std::vector<Matrix> left;
      std::vector<Matrix> right;
      for (int i = 0; i < 6; ++i) {
        left.push_back(MatMul(shared, Input(270, 1 + i, dtype, i % 2 == 0)));
        right.push_back(MatMul(Input(1 + i, 301, dtype, i % 2 == 0), shared));
      }
      EXPECT_EQ(StepsFor(left, "MatMul"), 1);
      EXPECT_EQ(StepsFor(right, "MatMul"), 1);
    }
  }
}

TEST_P(BatchingTest, SmallProductsAndBindsBecomeOneOfEach) {
  for (const DType dtype : kFloatTypes) {
    std::vector<Matrix> products;
    std::vector<Matrix> binds;
    for (int i = 0; i < 110; ++i) {
      products.push_back(
          MatMul(Input(17 + i % 3, i % 7, dtype, i % 2 == 0), Input(i % 7, 20, dtype, i % 4 < 2)));
      const std::vector<Matrix> parts = {Input(i % 5, 4, dtype), Input(3, 4, dtype)};
      binds.push_back(i % 5 == 3 ? CBind(parts) : RBind(parts));
    }
    EXPECT_EQ(StepsFor(products, "MatMul"), 1);
    EXPECT_EQ(StepsFor(binds, "Binds"), 1);
  }
}

TEST_P(BatchingTest, LongDotsBecomeOne) {
  const Matrix shared = Input(20001, 1);
  std::vector<Matrix> dots;
  dots.reserve(110);
  for (int i = 0; i < 110; ++i)
    dots.push_back(MatMul(Input(1, 20001, DType::kDouble, i % 2 == 0), shared));
  EXPECT_EQ(StepsFor(dots, "MatMul"), 1);
}

TEST_P(BatchingTest, SolvesOfOneShapeBecomeOneAndFailApart) {
  for (const DType dtype : kFloatTypes) {
    for (const int64_t n : {1, 7, 33, 130}) {
      const auto good = [&] { return Input(n, n, dtype) + 2 * n * Eye(n, dtype); };
      const Matrix singular = Uniformly(n, n, 0, dtype);
      std::vector<Matrix> solves;
      for (const Matrix& a : {good(), singular, good(), good() / singular, good(), good()})
        solves.push_back(Solve(a, Input(n, 3, dtype)));
      solves.push_back(Solve(good(), GatherRows(Input(1, 3, dtype), Fill(n, 1, 5, DType::kInt64))));
      EXPECT_EQ(StepsFor(solves, "Solve"), 1);
      // Each good one is cached by itself.
      EXPECT_EQ(StepsFor({solves[2], solves[5]}, "Solve"), 0);
      EXPECT_EQ(StepsFor({solves[1]}, "Solve"), 1);
    }
  }
}

TEST_P(BatchingTest, AFailedOperandFailsOnlyItsOwnProduct) {
  const Matrix shared = Input(400, 300);
  std::vector<Matrix> products;
  products.reserve(70);
  for (int i = 0; i < 70; ++i) {
    products.push_back(
        MatMul(shared, GatherRows(Input(2, 1), Fill(300, 1, i == 66 ? 2 : 1, DType::kInt64))));
  }
  EXPECT_EQ(StepsFor(products, "MatMul"), 1);
}

TEST_P(BatchingTest, SolvesThatNeedOneAnotherStayApart) {
  const Matrix a = Input(5, 5) + 10 * Eye(5);
  EXPECT_EQ(StepsFor({Solve(a, Solve(a, Input(5, 1))), Solve(a, Solve(a, Input(5, 1)))}, "Solve"),
            2);
}

TEST_P(BatchingTest, AResultDoesNotWaitForAnothersBlockingTask) {
  const Flag go(GetParam());
  const Task gate({.blocking = true}, [&](const TaskContext& context) {
    SetBytes(context, context.outputs[0], 0);
    return go.Await() ? absl::OkStatus() : absl::DeadlineExceededError("no flag");
  });
  auto futures =
      runtime()->Submit({Solve(Eye(2), gate.Apply({}, {2, 1})), Solve(Eye(2), Input(2, 1))});
  EXPECT_OK(futures[1].Get(kPatience));
  go.Raise();
  EXPECT_OK(futures[0].Get(kPatience));
}

TEST_P(BatchingTest, ABatchDoesNotKeepManyLargeValuesAlive) {
  const Matrix x = Input(5000, 20);
  const TestRuntime runtime(
      GetParam(), {.device_memory = 12 * x.shape().bytes(), .reuse = false, .fusion = false});

  std::vector<Matrix> results;
  for (int i = 0; i < 40; ++i) {
    const Matrix large = Exp(x * (1 + i / 40.0));
    results.push_back(Sum(MatMul(large, Solve(MatMul(Transpose(large), large), Fill(20, 1, 1)))));
  }
  EXPECT_OK(runtime.Get(results[0]));  // Other steps would run ahead of an upload or the compiler.
  EXPECT_OK(WhenAll(runtime->Submit(results)).Get(kPatience));
  EXPECT_EQ(runtime->stats().spilled_bytes, 0);
}

TEST_P(BatchingTest, PlainCrossValidationReadsEachFoldThreeTimes) {
  const Matrix x = Input(8000, 40);
  const Matrix y = Input(8000, 1);
  std::vector<Matrix> errors;
  errors.reserve(32);
  for (int i = 0; i < 32; ++i) errors.push_back(examples::HeldOutError(x, y, 4, i % 4, i));
  EXPECT_LE(StepsFor(errors, "MatMul"), 4 * 3);
  EXPECT_EQ(runtime().Steps("Solve"), 1);
  EXPECT_EQ(runtime().Steps("RBind"), 0);
}

}  // namespace
}  // namespace weir
