// No sequence of calls deadlocks: it proceeds, or fails and names the cause.

#include <malloc.h>
#include <atomic>
#include <latch>
#include <memory>
#include <thread>
#include <vector>

#include "async/thread_pool.h"
#include "tests/runtime/squares.h"
#include "tests/serving/holdups.h"
#include "tests/support/thread_shortage.h"

namespace weir::squares {
namespace {

using absl::StatusCode;

class WaitingTest : public RuntimeTest {};
WEIR_ON_EVERY_DEVICE(WaitingTest);

// A 1 x 1 matrix whose value is to come from the test.
struct Deferred {
  explicit Deferred(const TestRuntime& runtime) {
    auto [value, future] = Promise<Matrix>::Create();
    promise = std::move(value);
    matrix = runtime->Defer({1, 1}, std::move(future));
  }

  Promise<Matrix> promise;
  Matrix matrix;
};

TEST_P(WaitingTest, TheRuntimeMayBeDestroyedOnAnyOfItsOwnThreads) {
  const RuntimeOptions options = {.device = GetParam() == TestDevice::kCuda ? DeviceKind::kCuda
                                                                            : DeviceKind::kCpu};
  enum class Where : uint8_t { kCallback, kTask, kBlockingTask };
  for (const Where where : {Where::kCallback, Where::kTask, Where::kBlockingTask}) {
    std::unique_ptr<Runtime> runtime = Runtime::Create(options).value();
    const auto tenant = runtime->CreateTenant({});
    auto [start, started] = Promise<Matrix>::Create();
    const Matrix x = runtime->Defer({1, 1}, std::move(started));
    auto [unset, never] = Promise<Matrix>::Create();
    Future<HostMatrix> pending = runtime->Submit(runtime->Defer({1, 1}, std::move(never)));
    if (where == Where::kCallback) {
      runtime->Submit(x + 1).OnReady(nullptr, [&](const Result<HostMatrix>&) { runtime.reset(); });
    } else {
      const Task last({.blocking = where == Where::kBlockingTask}, [&](const TaskContext&) {
        runtime.reset();
        return absl::OkStatus();
      });
      runtime->Submit(last.Apply({x}, {1, 1})).OnReady([](const Result<HostMatrix>&) {});
    }
    start.Set(Uniformly(1, 1, 1));
    EXPECT_TRUE(Fails(pending.Get(kPatience), StatusCode::kCancelled, "shut down"));
    EXPECT_TRUE(Fails(tenant->Submit(x).Get(kPatience), StatusCode::kCancelled, "shut down"));
  }
}

TEST_P(WaitingTest, AWriterMayReadItsVariableWhileReadersFillTheQueue) {
  const TestRuntime runtime(GetParam(), {.queue = {.requests = 2}});
  const Variable weights(Held(runtime, 1));
  DeviceLease lease = runtime->AcquireDeviceModify(weights).Get(kPatience).value();
  std::vector<Future<HostMatrix>> readers(8);
  for (Future<HostMatrix>& reader : readers) reader = runtime->Submit(Max(weights.Snapshot()));
  EXPECT_EQ(runtime.Scalar(Min(weights.Snapshot())), 1);
  EXPECT_OK(WhenAll(std::move(readers)).Get(kPatience));
  EXPECT_OK(std::move(lease).Commit().Get(kPatience));
}

TEST_P(WaitingTest, AWriterMaySubmitWhileTheWritersBehindItFillTheQueue) {
  const TestRuntime runtime(GetParam(), {.queue = {.requests = 2}});
  const Variable weights(Square(1));
  DeviceLease lease = runtime->AcquireDeviceModify(weights).Get(kPatience).value();
  std::vector<Future<void>> behind(2);
  for (Future<void>& write : behind) {
    write = runtime->AcquireDeviceModify(weights).Then(
        [](DeviceLease next) { return std::move(next).Commit(); });
  }
  EXPECT_EQ(runtime.Scalar(Uniformly(1, 1, 2) + 1), 3);
  lease = {};
  EXPECT_OK(WhenAll(std::move(behind)).Get(kPatience));
}

TEST(WriterDeadlockTest, WaitingBehindOnesOwnLeaseFailsAndLosesNoWrite) {
  const TestRuntime runtime(TestDevice::kCpu);
  Variable weights(Square(1));
  DeviceLease lease = runtime->AcquireDeviceModify(weights).Get(kPatience).value();
  Future<void> assigned = weights.Assign(Square(2)).Then([] {});
  EXPECT_TRUE(Fails(assigned.Get(kPatience), StatusCode::kFailedPrecondition, "deadlock"));
  lease = {};
  EXPECT_OK(assigned.Get(kPatience));
  EXPECT_TRUE(Near(runtime.Cells(weights.Snapshot()), All(2)));
}

TEST(WriterDeadlockTest, OfTwoThreadsThatWaitForEachOthersLeasesOneIsTold) {
  const TestRuntime runtime(TestDevice::kCpu);
  const std::vector<Variable> variables = {Variable(Square(1)), Variable(Square(2))};
  std::latch both(2);
  std::atomic<int> told = 0;
  const auto cross = [&](int first) {
    const DeviceLease own = runtime->AcquireDeviceModify(variables[first]).Get(kPatience).value();
    both.arrive_and_wait();
    const auto other = runtime->AcquireDeviceModify(variables[1 - first]).Get(kPatience);
    EXPECT_TRUE(other.ok() || Fails(other, StatusCode::kFailedPrecondition, "deadlock"));
    told += other.ok() ? 0 : 1;
  };
  {
    const std::jthread other(cross, 0);
    cross(1);
  }
  EXPECT_GE(told, 1);
}

TEST(WriterDeadlockTest, WaitingLongForALeaseThatHasGoneToAnotherThreadIsNoDeadlock) {
  const TestRuntime runtime(TestDevice::kCpu);
  const auto linger = [](DeviceLease) {
    std::this_thread::sleep_for(std::chrono::milliseconds(2300));
  };
  const Variable handed(Square(1));
  const Variable continued(Square(1));
  DeviceLease lease = runtime->AcquireDeviceModify(handed).Get(kPatience).value();
  SetBytes(lease.stream(), lease.modifies()[0], 0);
  const std::jthread worker(linger, std::move(lease));
  Future<void> ended = runtime->AcquireDeviceModify(continued).Then(linger);
  EXPECT_OK(runtime->Acquire({}, {handed, continued}).Get(kPatience));
  EXPECT_OK(ended.Get(kPatience));
}

TEST_P(WaitingTest, ALoopMayRunFarAheadOfATaskThatItsThreadIsToRelease) {
  const TestRuntime runtime(GetParam(), {.memory_wait = absl::Milliseconds(50)});
  const Barrier barrier;
  Matrix x = barrier.zero();
  for (int turn = 0; turn < 200; ++turn) x = runtime->Materialize(x + 1);
  barrier.Open();
  EXPECT_EQ(runtime.Scalar(x), 200);
}

TEST_P(WaitingTest, APendingDeferDoesNotLiftTheLimitForOtherCalls) {
  const TestRuntime runtime(GetParam(), {.queue = {.requests = 2}});
  const Deferred unrelated(runtime);
  const std::array<Barrier, 3> barriers;
  const auto calls = runtime->Submit(barriers[0].zero());
  const auto more = runtime->Submit(barriers[1].zero());
  EXPECT_TRUE(Fails(
      runtime->Submit(barriers[2].zero(), {.deadline = absl::Now() + absl::Milliseconds(50)}).Get(),
      StatusCode::kDeadlineExceeded, "deadline"));
  barriers[0].AwaitEntered();
  barriers[1].AwaitEntered();
  EXPECT_EQ(runtime.Steps("Barrier"), 2);
}

TEST_P(WaitingTest, ALoopMayRunFarAheadOfAValueThatItsThreadIsToSupply) {
  Deferred start(runtime());
  Matrix x = start.matrix;
  for (int turn = 0; turn < 200; ++turn) x = runtime()->Materialize(x + 1);
  start.promise.Set(runtime()->Materialize(Fill(1, 1, 5)));
  EXPECT_EQ(Scalar(x), 205);
}

TEST_P(WaitingTest, AQueueThatWaitsForDeferLetsOthersThroughAndRefusesMoreOfTheSame) {
  const TestRuntime runtime(GetParam(),
                            {.memory_wait = absl::Milliseconds(50), .queue = {.requests = 2}});
  Deferred late(runtime);
  std::vector<Future<HostMatrix>> waiting;
  for (const int added : {1, 2}) waiting.push_back(runtime->Submit(late.matrix + added));
  EXPECT_TRUE(Fails(runtime.Get(late.matrix + 3), StatusCode::kResourceExhausted, "Defer()"));
  EXPECT_OK(runtime->AcquireDeviceModify(Variable(Square(1))).Get(kPatience));
  late.promise.Set(FromHost(runtime.Get(Uniformly(1, 1, 5) * 2).value()));
  EXPECT_EQ(waiting[1].Get(kPatience).value().at(0, 0), 12);
}

TEST_P(WaitingTest, ClosingATenantDoesNotWaitForDeferThroughWorkThatOthersNeed) {
  Deferred late(runtime());
  const auto tenant = runtime()->CreateTenant({});
  const Matrix own = tenant->Materialize(Fill(1, 1, 2));
  const Matrix shared = runtime()->Materialize(tenant->Materialize(own + late.matrix));
  EXPECT_OK(tenant->Close().Get(kPatience));
  late.promise.Set(Uniformly(1, 1, 3));
  EXPECT_EQ(Scalar(shared), 5);
}

TEST_P(WaitingTest, CallsThatWaitForRoomGetInByTheirOrder) {
  const TestRuntime runtime(GetParam(), {.queue = {.requests = 1}});
  const Barrier barrier;
  Future<HostMatrix> filling = runtime->Submit(barrier.zero());
  std::vector<int> order;
  std::vector<std::jthread> callers;
  for (int i = 0; i < 4; ++i) {
    const Task note({}, [&order, i](const TaskContext&) {
      order.push_back(i);
      return absl::OkStatus();
    });
    callers.emplace_back([&runtime, note] { EXPECT_OK(runtime.Get(note.Apply({}, {1, 1}))); });
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  barrier.Open();
  callers.clear();
  EXPECT_THAT(order, testing::ElementsAre(0, 1, 2, 3));
}

TEST(CrowdedQueueTest, HundredsOfThreadsThatWaitForRoomAllGetIn) {
  const TestRuntime runtime(TestDevice::kCpu, {.queue = {.requests = 16}});
  std::vector<std::jthread> callers(200);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      for (int i = 0; i < 5; ++i) EXPECT_EQ(runtime.Scalar(Uniformly(1, 1, i) + 1), i + 1);
    });
  }
}

TEST(ExpiryTest, RequestsThatExpireBehindAPendingValueLeaveNothing) {
  const TestRuntime runtime(TestDevice::kCpu);
  const Deferred late(runtime);
  const auto heap_after = [&](int requests) {
    for (int i = 0; i < requests; ++i) {
      std::stop_source stop;
      Future<HostMatrix> result =
          runtime->Submit((late.matrix + i) * 2, {.stop = stop.get_token()});
      runtime->stats();  // The actor has it now.
      stop.request_stop();
      EXPECT_TRUE(Fails(result.Get(kPatience), StatusCode::kCancelled, "cancelled"));
    }
    runtime->stats();
    return static_cast<int64_t>(mallinfo().uordblks);
  };
  const int64_t before = heap_after(200);
  if (before == 0) GTEST_SKIP() << "a sanitizer has replaced malloc";
  EXPECT_LT(heap_after(2000) - before, 2000 * 100);
}

TEST(ThreadShortageTest, ContinuationsThatWaitAllComplete) {
  const auto pool = std::make_shared<ThreadPool>(2);
  const ThreadShortage shortage(0.05, /*spares_this_thread=*/false);
  const int refusals = ThreadShortage::refusals();
  std::vector<Promise<int>> promises;
  std::vector<Future<int>> results;
  for (int i = 0; i < 200; ++i) {
    auto [promise, later] = Promise<int>::Create();
    promises.push_back(std::move(promise));
    results.push_back(Future<int>(i).Then(
        pool, [later = std::move(later)](int) mutable { return later.Get(kPatience); }));
  }
  // What they wait for is queued behind them all.
  pool->Execute([&] {
    for (Promise<int>& promise : promises) promise.Set(1);
  });
  for (Future<int>& result : results) {
    const absl::StatusOr<int> outcome = result.Get(kPatience);
    EXPECT_TRUE(outcome.ok() || Fails(outcome, StatusCode::kResourceExhausted, "no thread"));
  }
  pool->Drain();
  EXPECT_GT(ThreadShortage::refusals(), refusals);
}

TEST(ThreadShortageTest, WithNoThreadToBeHadRequestsFailAndTheRuntimeGoesOn) {
  const TestRuntime runtime(TestDevice::kCpu);
  const Task blocking({.blocking = true}, [](const TaskContext&) { return absl::OkStatus(); });
  const auto then = [&] {
    return runtime->Submit(Fill(1, 1, 1)).Then([](const HostMatrix&) {}).Get(kPatience);
  };
  {
    const ThreadShortage shortage(1, /*spares_this_thread=*/false);
    EXPECT_TRUE(Fails(runtime.Get(blocking.Apply({}, {1, 1})), StatusCode::kResourceExhausted,
                      "out of threads"));
    EXPECT_TRUE(Fails(Runtime::Create({.device = DeviceKind::kCpu}), StatusCode::kResourceExhausted,
                      "out of threads"));
    EXPECT_OK(then());
    EXPECT_OK(runtime->AcquireDeviceRead(Square(1)).Get(kPatience));
    for (int i = 0; i < 4; ++i) {
      const absl::Status recurring = runtime.Get(Uniformly(2, 2, i) * 2).status();
      EXPECT_TRUE(recurring.ok() || Fails(recurring, StatusCode::kResourceExhausted, "threads"));
    }
  }
  EXPECT_OK(runtime.Get(blocking.Apply({}, {1, 1})));
  EXPECT_EQ(runtime.Scalar(Max(Uniformly(2, 2, 4) * 2)), 8);
}

}  // namespace
}  // namespace weir::squares
