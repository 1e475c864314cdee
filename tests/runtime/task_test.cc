// Custom tasks.

#include <atomic>
#include <latch>
#include <stdexcept>
#include <thread>

#include "tests/support/tasks.h"

namespace weir {
namespace {

using absl::StatusCode;
using testing::Each;

Task Setter(TaskOptions options, uint8_t byte, std::atomic<int>* calls = nullptr) {
  return {std::move(options), [byte, calls](const TaskContext& context) {
            if (calls != nullptr) ++*calls;
            for (size_t i = 0; i < context.outputs.size(); ++i) {
              SetBytes(context, context.outputs[i], byte + i + context.parameters.size());
            }
            return absl::OkStatus();
          }};
}

class TaskTest : public RuntimeTest {};
WEIR_ON_EVERY_DEVICE(TaskTest);

TEST_P(TaskTest, PureTasksAreKeyedByIdentityAndParametersAndNeverByName) {
  std::atomic<int> calls = 0;
  const Task first = Setter({.name = "Same", .pure = true}, 0x40, &calls);
  const Task second = Setter({.name = "Same", .pure = true}, 0x30, &calls);
  const Matrix x = Uniformly(1, 1, 0);
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(Scalar(first.Apply({x}, {1, 1})), OfBytes(0x40));
    EXPECT_EQ(Scalar(second.Apply({x}, {1, 1})), OfBytes(0x30));
    EXPECT_EQ(Scalar(Task(first).Apply({x}, {1, 1}, "ab")), OfBytes(0x42));
  }
  EXPECT_EQ(calls, 3);
}

TEST_P(TaskTest, AnImpureTaskRunsOnceEvenIfItsOutputIsEvicted) {
  constexpr size_t kBytes = sizeof(double) * 32 * 32;
  for (const bool reuse : {true, false}) {
    const TestRuntime runtime(GetParam(), {.device_memory = 2 * kBytes, .reuse = reuse});
    std::atomic<int> calls = 0;
    const Task task = Setter({}, 0x40, &calls);
    const Matrix output = task.Apply({}, {32, 32});
    std::vector<std::jthread> clients(8);
    for (std::jthread& client : clients)
      client = std::jthread([&] { EXPECT_OK(runtime.Get(output)); });
    clients.clear();
    EXPECT_OK(runtime.Get(Uniformly(32, 32, 1) + 1));
    EXPECT_EQ(runtime->stats().spilled_bytes, kBytes);
    EXPECT_THAT(runtime.Cells(output), Each(OfBytes(0x40)));
    EXPECT_EQ(calls, 1);
    EXPECT_OK(runtime.Get(task.Apply({}, {32, 32})));
    EXPECT_EQ(calls, 2);
  }
}

TEST_P(TaskTest, SeveralOutputsComeFromOneRun) {
  for (const bool pure : {true, false}) {
    std::atomic<int> calls = 0;
    const std::vector<Matrix> outputs =
        Setter({.pure = pure}, 0x40, &calls).ApplyMany({}, {Shape{2, 3}, Shape{1, 1}});
    EXPECT_EQ(Scalar(outputs[1]), OfBytes(0x41));
    EXPECT_THAT(Cells(outputs[0]), testing::AllOf(testing::SizeIs(6), Each(OfBytes(0x40))));
    EXPECT_EQ(calls, 1);
  }
}

TEST_P(TaskTest, AnErrorOrExceptionFailsItsDependentsOnly) {
  for (const bool blocking : {false, true}) {
    std::atomic<int> calls = 0;
    const Task throws({.name = "Mine", .blocking = blocking},
                      [&](const TaskContext&) -> absl::Status {
                        ++calls;
                        throw std::runtime_error("oops");
                      });
    const Matrix bad = throws.Apply({}, {1, 1});
    for (int round = 0; round < 2; ++round) {
      auto futures = runtime()->Submit({bad + 1, Fill(1, 1, 5) + 1});
      EXPECT_TRUE(Fails(futures[0].Get(kPatience), StatusCode::kUnknown, "Mine: exception: oops"));
      EXPECT_OK(futures[1].Get(kPatience));
    }
    EXPECT_EQ(calls, 1);
  }
}

TEST_P(TaskTest, ATaskNeverSeesTheGarbageOfAFailedInput) {
  std::atomic<int> calls = 0;
  const Matrix singular = Solve(Uniformly(2, 2, 1), Uniformly(2, 1, 1));
  EXPECT_TRUE(Fails(Get(Setter({}, 0, &calls).Apply({singular + 1}, {1, 1})),
                    StatusCode::kInvalidArgument, "singular"));
  EXPECT_EQ(calls, 0);
}

TEST_P(TaskTest, ScratchCountsAgainstTheBudget) {
  const TestRuntime runtime(GetParam(), {.device_memory = 4096});
  const auto with_scratch = [&](size_t bytes) {
    const Task task({.scratch_bytes = bytes}, [bytes](const TaskContext& context) {
      SetBytes(context, {{static_cast<int64_t>(bytes / 8), 1}, context.scratch}, 1);
      SetBytes(context, context.outputs[0], 0);
      return absl::OkStatus();
    });
    return runtime.Get(task.Apply({}, {1, 1}));
  };
  EXPECT_OK(with_scratch(4096 - 256));
  EXPECT_TRUE(Fails(with_scratch(4096), StatusCode::kResourceExhausted, "4352"));
}

TEST_P(TaskTest, OnlyABlockingTaskMayWait) {
  Runtime& shared = *runtime();
  auto [promise, never] = Promise<void>::Create();
  const Task impatient({}, [&never](const TaskContext&) { return never.Get(kPatience); });
  EXPECT_TRUE(Fails(Get(impatient.Apply({}, {1, 1})), StatusCode::kFailedPrecondition, "blocking"));

  // More levels than there are blocking threads at first.
  std::function<Matrix(int)> nest = [&](int depth) {
    const Task task({.blocking = true}, [&, depth](const TaskContext& context) {
      SetBytes(context, context.outputs[0], 0);
      return depth == 0 ? absl::OkStatus() : shared.Submit(nest(depth - 1)).Get().status();
    });
    return task.Apply({}, {1, 1});
  };
  EXPECT_EQ(Scalar(nest(18)), 0);
}

TEST_P(TaskTest, AStepThatNeedsABlockingTasksBytesFailsAfterAWhileAndHoldsNobodyUp) {
  const TestRuntime runtime(GetParam(),
                            {.device_memory = 8192, .memory_wait = absl::Milliseconds(200)});
  std::latch entered(1);
  std::latch leave(1);
  const Task hog({.blocking = true, .scratch_bytes = 4096}, [&](const TaskContext& context) {
    entered.count_down();
    leave.wait();
    SetBytes(context, context.outputs[0], 0);
    return absl::OkStatus();
  });
  Future<HostMatrix> hogging = runtime->Submit(hog.Apply({}, {1, 1}));
  entered.wait();
  Future<HostMatrix> large = runtime->Submit(Fill(1, 512, 1));
  // What can be cut by rows runs in the room that is left.
  EXPECT_EQ(runtime.Scalar(Sum(Uniformly(512, 1, 1))), 512);
  EXPECT_EQ(runtime.Scalar(Fill(1, 1, 2)), 2);
  EXPECT_TRUE(Fails(large.Get(kPatience), StatusCode::kResourceExhausted, "blocking tasks"));
  leave.count_down();
  EXPECT_OK(hogging.Get(kPatience));
  EXPECT_OK(runtime.Get(Fill(1, 512, 1)));
}

// A blocking task of this much scratch, which does `work` and gives 0.
Matrix Blocking(size_t scratch_bytes, const std::function<absl::Status()>& work) {
  const Task task({.blocking = true, .scratch_bytes = scratch_bytes},
                  [work](const TaskContext& context) {
                    SetBytes(context, context.outputs[0], 0);
                    return work();
                  });
  return task.Apply({}, {1, 1});
}

TEST_P(TaskTest, ATaskMayWaitForAValueThatItsOwnRequestAlsoComputes) {
  Runtime& shared = *runtime();
  const Matrix x = Uniformly(4, 4, 1);
  const Matrix zero =
      Blocking(0, [&] { return shared.Submit(Sum(x)).Get(absl::Seconds(20)).status(); });
  EXPECT_EQ(Scalar(Sum(x) + Sum(x * zero)), 16);
}

TEST_P(TaskTest, TasksThatFitOnlyOneAtATimeTakeTurnsForLongerThanTheWait) {
  const TestRuntime runtime(GetParam(), {.device_memory = 8192, .memory_wait = absl::Seconds(1)});
  std::vector<Matrix> tasks(30);
  for (Matrix& task : tasks) {
    task = Blocking(5000, [] {
      std::this_thread::sleep_for(std::chrono::milliseconds(40));
      return absl::OkStatus();
    });
  }
  for (Future<HostMatrix>& future : runtime->Submit(tasks)) EXPECT_OK(future.Get(kPatience));
}

TEST_P(TaskTest, StepsWaitingForATasksBytesDoNotHoldUpWhatTheTaskWaitsFor) {
  const TestRuntime runtime(GetParam(), {.device_memory = 16384, .memory_wait = kPatience});
  std::vector<Future<HostMatrix>> large;
  EXPECT_OK(runtime.Get(Blocking(10000, [&] {
    for (int i = 0; i < 100; ++i) large.push_back(runtime->Submit(Fill(1024, 1, i)));
    return runtime->Submit(Fill(1, 1, 1)).Get(absl::Seconds(20)).status();
  })));
  EXPECT_OK(WhenAll(std::move(large)).Get(kPatience));
}

TEST_P(TaskTest, ATaskThatCouldNotStartOnOneRuntimeRunsOnceOnAnother) {
  std::atomic<int> calls = 0;
  const Matrix output = Setter({}, 0, &calls).Apply({}, {32, 32});
  const TestRuntime small(GetParam(), {.device_memory = 1024});
  EXPECT_TRUE(Fails(small.Get(output), StatusCode::kResourceExhausted, "budget"));
  EXPECT_OK(Get(output));
  EXPECT_OK(Get(output));
  EXPECT_TRUE(Fails(small.Get(output), StatusCode::kFailedPrecondition, "another"));
  EXPECT_EQ(calls, 1);
}

TEST_P(TaskTest, AContinuationMayShutDownWhileATaskWaitsForAnother) {
  const TestRuntime runtime(GetParam(), {.continuation_threads = 1});
  std::latch running(1);
  std::latch stopping(1);
  Future<HostMatrix> task = runtime->Submit(Blocking(0, [&] {
    running.count_down();
    stopping.wait();
    return Future<void>(absl::OkStatus()).Then(runtime->executor(), [] {}).Get(absl::Seconds(20));
  }));
  running.wait();
  Future<void> stopped = Future<void>(absl::OkStatus()).Then(runtime->executor(), [&] {
    stopping.count_down();
    runtime->Shutdown();
  });
  EXPECT_OK(stopped.Get(kPatience));
  // The task ended well, and its reply was then cancelled or sent.
  const absl::Status status = task.Get(kPatience).status();
  EXPECT_TRUE(status.ok() || absl::IsCancelled(status)) << status;
}

TEST_P(TaskTest, IndependentBranchesOverlap) {
  const Flag warm(GetParam());  // Loading a kernel may wait for the device.
  EXPECT_OK(Get(RBind({warm.RaiseAndAwait(warm), warm.RaiseAndAwait(warm)})));
  // Each branch ends well only if it sees that the other has begun.
  const Flag left(GetParam());
  const Flag right(GetParam());
  EXPECT_THAT(Cells(RBind({left.RaiseAndAwait(right), right.RaiseAndAwait(left)})), Each(1));
}

}  // namespace
}  // namespace weir
