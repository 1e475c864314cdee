// Appends and loops: their work is linear, and their memory flat.

#include "tests/support/runtime_test.h"

#include <functional>
#include "tests/support/tasks.h"

namespace weir {
namespace {

constexpr size_t kMiB = size_t{1} << 20;

size_t BytesMoved(const TestRuntime& runtime) {
  size_t bytes = 0;
  for (const auto& [name, work] : runtime->stats().operators) bytes += work.bytes;
  return bytes;
}

class GrowthTest : public RuntimeTest {
 protected:
  void SetUp() override {
    RuntimeTest::SetUp();
    if (GetParam() == TestDevice::kChecked) GTEST_SKIP() << "its delays add up to minutes";
  }

  // `turn` runs 300 times, and is then asked to hold no more than after 60.
  void ExpectFlat(const std::function<void(const TestRuntime&, int)>& turn,
                  const RuntimeOptions& options = {.device_memory = 64 * kMiB}) {
    const TestRuntime runtime(GetParam(), options);
    size_t early = 0;
    for (int i = 1; i <= 300 && !HasFatalFailure(); ++i) {
      turn(runtime, i);
      if (i == 60) early = HeapBytes();
    }
    // Another thread frees old turns, and on a busy host it lags.
    const auto held = [&] { return runtime->stats().device_bytes - runtime->stats().cached_bytes; };
    const absl::Time deadline = absl::Now() + kPatience;
    while ((HeapBytes() >= early + 40 * kMiB || held() >= 40 * kMiB) && absl::Now() < deadline)
      absl::SleepFor(absl::Milliseconds(10));
    EXPECT_LT(HeapBytes(), early + 40 * kMiB);
    EXPECT_LT(held(), 40 * kMiB);

    EXPECT_EQ(runtime->stats().host_bytes - runtime->stats().host_cached_bytes, 0);
  }
};
WEIR_ON_EVERY_DEVICE(GrowthTest);

TEST_P(GrowthTest, AQueryAfterEachAppendCostsAsMuchAsTheFirst) {
  constexpr int64_t kRows = 40000;
  const Matrix base = Uniformly(kRows, 64, 1);
  const std::vector<std::function<Matrix(const Matrix&, const Matrix&, std::vector<Matrix>&)>>
      ways = {[](const Matrix& c, const Matrix& row, auto&) { return RBind({c, row}); },
              [](const Matrix& c, const Matrix& row, auto&) { return RBind({row, c}); },
              [](const Matrix&, const Matrix& row, auto& all) {
                all.push_back(row);
                return RBind(all);
              }};
  for (const auto& append : ways) {
    const TestRuntime runtime(GetParam());
    std::vector<Matrix> all = {base};
    Matrix c = base;
    for (int i = 1; i <= 90; ++i) {
      c = append(c, Uniformly(1, 64, 1), all);
      const size_t before = BytesMoved(runtime);
      const Matrix scores = MatMul(c, Uniformly(64, 1, i));
      ASSERT_EQ(runtime.Scalar(Sum(TopK(scores, 2).values)), 128 * i);
      ASSERT_LT(BytesMoved(runtime) - before, base.shape().bytes() * 1.2) << i;
    }
    EXPECT_LT(runtime->stats().peak_device_bytes, base.shape().bytes() * 2);
  }
}

TEST_P(GrowthTest, ThousandsOfAppendsTakeLinearTimeAndMemory) {
  for (const bool by_rows : {true, false}) {
    const TestRuntime runtime(GetParam());
    const auto line = [&](int i) { return by_rows ? Uniformly(1, 64, i) : Uniformly(64, 1, i); };
    Matrix x = line(0);
    for (int i = 1; i < 3200; ++i) x = by_rows ? RBind({x, line(i)}) : CBind({x, line(i)});
    const std::vector<double> cells = runtime.Cells(x);
    const std::vector<double> sums =
        runtime.Cells(by_rows ? MatMul(x, Fill(64, 1, 1)) : MatMul(Fill(1, 64, 1), x));
    for (int i = 0; i < 3200; ++i) {
      ASSERT_EQ(cells[by_rows ? 64 * i : i], i);
      ASSERT_EQ(sums[i], 64 * i);
    }
    EXPECT_LT(BytesMoved(runtime), 20 * x.shape().bytes());
    EXPECT_LT(runtime->stats().peak_device_bytes, 12 * x.shape().bytes());
  }
}

TEST_P(GrowthTest, AppendsAtBothEndsAreCopiedOnce) {
  Matrix x = Uniformly(1, 64, 0);
  for (int i = 1; i <= 1600; ++i)
    x = RBind({Uniformly(1, 64, -i), RBind({x, Uniformly(1, 64, i)})});
  const std::vector<double> cells = Cells(x);
  for (int i = 0; i <= 3200; ++i) ASSERT_EQ(cells[64 * i], i - 1600);
  EXPECT_LT(BytesMoved(runtime()), 20 * x.shape().bytes());
}

TEST_P(GrowthTest, EachOfThousandsOfAppendsTakesAFewSteps) {
  Matrix x = Uniformly(1, 64, 1);
  for (int i = 2; i <= 3200; ++i) {
    x = RBind({x, Uniformly(1, 64, 1)});
    ASSERT_EQ(Scalar(Sum(MatMul(x, Uniformly(64, 1, 1)))), 64 * i);
  }
  EXPECT_LT(runtime()->stats().steps, 3200 * 20);
}

TEST_P(GrowthTest, ARunningTotalLetsGoOfItsBatches) {
  for (const bool reuse : {true, false}) {
    Matrix total = Fill(1, 1, 0);
    ExpectFlat(
        [&](const TestRuntime& runtime, int turn) {
          total = total + Sum(Uniformly(1024, 128, 1));
          ASSERT_EQ(runtime.Scalar(total), turn * 1024 * 128);
        },
        {.device_memory = 64 * kMiB, .reuse = reuse});
    // It belongs to no runtime.
    EXPECT_EQ(Scalar(total + 1), 300 * 1024 * 128 + 1);
  }
}

TEST_P(GrowthTest, ALoopLetsGoOfItsBatchesWhicheverCallReadsItsState) {
  const Function twice("Twice", [](Runtime&, absl::Span<const Matrix> in,
                                   absl::Span<const double>) { return std::vector{in[0] * 2}; });
  const std::vector<std::function<void(const TestRuntime&, const Matrix&)>> calls = {
      [&](const TestRuntime& runtime, const Matrix& m) {
        EXPECT_OK(runtime.Get(runtime->Call(twice, {m})->at(0)));
      },
      [](const TestRuntime& runtime, const Matrix& m) {
        EXPECT_OK(runtime->Pin({m}).Get(kPatience));
      },
      [](const TestRuntime& runtime, const Matrix& m) {
        EXPECT_OK(runtime.Get(runtime->Materialize(m)));
      },
      [](const TestRuntime& runtime, const Matrix& m) {
        EXPECT_THAT(runtime->Explain(m), testing::HasSubstr("result:"));
        const std::stop_source stop;
        EXPECT_OK(runtime->Submit(m, {.stop = stop.get_token()}).Get(kPatience));
      }};
  for (const auto& call : calls) {
    Matrix total = Fill(1, 1, 0);
    ExpectFlat([&](const TestRuntime& runtime, int) {
      call(runtime, total = total + Sum(Uniformly(1024, 128, 1)));
    });
    EXPECT_EQ(Scalar(total), 300 * 1024 * 128);
  }
}

TEST_P(GrowthTest, ClosingATenantFailsNoOthersTurnOfItsLoop) {
  Matrix x = Fill(1024, 16, 0);
  std::unique_ptr<Tenant> last;
  for (int turn = 1; turn <= 200; ++turn) {
    x = x + Sum(Uniformly(1024, 128, 0x1p-17));
    std::unique_ptr<Tenant> tenant = runtime()->CreateTenant({});
    Future<HostMatrix> result = tenant->Submit(Max(x));
    last = std::move(tenant);
    if (turn % 3 > 0) continue;
    const absl::StatusOr<HostMatrix> most = result.Get(kPatience);
    ASSERT_OK(most);
    ASSERT_EQ(most->at(0, 0), turn);
  }
}

TEST_P(GrowthTest, AStateThatIsNeverAskedForLetsGoOfItsBatches) {
  Matrix x = Fill(1024, 128, 0);
  ExpectFlat([&](const TestRuntime& runtime, int turn) {
    const Matrix next = x + Uniformly(1024, 128, 1);
    ASSERT_EQ(runtime.Scalar(Max(next)), turn);
    x = next;
  });
}

TEST_P(GrowthTest, AChainOfTasksLetsGoOfItsOutputsAndRunsEachOnce) {
  std::atomic<int> runs = 0;
  const Task task({}, [&](const TaskContext& context) {
    SetBytes(context, context.outputs[0], ++runs % 64);
    return absl::OkStatus();
  });
  Matrix x = Uniformly(1024, 128, 0);
  ExpectFlat([&](const TestRuntime& runtime, int turn) {
    x = task.Apply({x}, x.shape());
    ASSERT_EQ(runtime.Scalar(Max(x)), OfBytes(turn % 64));
  });
  EXPECT_EQ(runs, 300);
}

TEST_P(GrowthTest, ALoopThatDoesNotWaitLetsGoOfItsBatchesToo) {
  Matrix total = Fill(1, 1, 0);
  ExpectFlat([&](const TestRuntime& runtime, int turn) {
    total = total + Sum(Uniformly(1024, 128, 1));
    Future<HostMatrix> result = runtime->Submit(total);
    if (turn % 10 == 0) {
      ASSERT_EQ(result.Get(kPatience)->at(0, 0), turn * 1024 * 128);
    }
  });
}

TEST_P(GrowthTest, ALoopOverTinyValuesLetsGoOfItsNodes) {
  Matrix x = Uniformly(3, 1, 0);
  size_t early = 0;
  for (int turn = 1; turn <= 30000; ++turn) {
    x = x + 1;
    ASSERT_EQ(Scalar(Max(x)), turn);
    if (turn == 6000) early = HeapBytes();
  }
  EXPECT_LT(HeapBytes(), early + 4 * kMiB);
}

TEST_P(GrowthTest, ALoopTakesLinearWorkWhateverTheSizeOfItsState) {
  for (const double share : {0.3, 0.47, 0.6, 1.5}) {
    const TestRuntime runtime(GetParam(), {.device_memory = kMiB});
    const auto rows = static_cast<int64_t>(share * kMiB / 128);
    const Matrix step = Uniformly(rows, 16, 1);
    Matrix x = Uniformly(rows, 16, 0);
    size_t first_part = 0;
    for (int turn = 1; turn <= 120; ++turn) {
      x = x + step;
      ASSERT_EQ(runtime.Scalar(Max(x * step)), turn);
      if (turn == 40) first_part = BytesMoved(runtime);
    }
    EXPECT_LT(BytesMoved(runtime), 3.6 * first_part) << share;
  }
}

TEST_P(GrowthTest, ALoopWithANewTenantEachTurnTakesLinearWork) {
  Matrix x = Uniformly(20, 20, 1);
  const Matrix same = FromHost(*Get(Eye(20)));
  int64_t first_part = 0;
  for (int turn = 1; turn <= 600; ++turn) {
    x = MatMul(x, same);
    const std::unique_ptr<Tenant> tenant = runtime()->CreateTenant({});
    ASSERT_EQ(tenant->Submit(Sum(x)).Get(kPatience)->at(0, 0), 400);
    if (turn == 200) first_part = runtime()->stats().steps;
  }
  EXPECT_LT(runtime()->stats().steps, 3.6 * first_part);
}

}  // namespace
}  // namespace weir
