// Cancellation, deadlines, priorities, queue limits and draining.

#include <mutex>
#include <thread>

#include "absl/time/clock.h"
#include "device/checked/checker.h"
#include "tests/serving/holdups.h"

namespace weir {
namespace {

using absl::StatusCode;
using testing::ElementsAre;

testing::AssertionResult IsCancelled(const auto& result) {
  return Fails(result, StatusCode::kCancelled, "cancelled");
}

double ScalarOf(Future<HostMatrix> future) {
  const absl::StatusOr<HostMatrix> result = future.Get(kPatience);
  EXPECT_OK(result);
  return result.ok() ? result->at(0, 0) : -12345;
}

class ControlsTest : public RuntimeTest {};
WEIR_ON_EVERY_DEVICE(ControlsTest);

TEST_P(ControlsTest, CancellingCompletesAtOnceAndSkipsWhatIsNotLaunched) {
  const Barrier barrier;
  const Counted counted;
  Matrix chain = barrier.zero();
  for (int i = 0; i < 40; ++i) chain = counted(chain);  // Long enough to be kept for its handle.
  std::stop_source stop;
  std::vector<Future<HostMatrix>> futures =
      runtime()->Submit({chain, Fill(1, 1, 7)}, {.stop = stop.get_token()});
  barrier.AwaitEntered();
  EXPECT_EQ(ScalarOf(std::move(futures[1])), 7);
  stop.request_stop();
  EXPECT_TRUE(IsCancelled(futures[0].Get(absl::ZeroDuration())));
  EXPECT_EQ(runtime()->stats().cancelled, 1);
  barrier.Open();
  EXPECT_EQ(Scalar(barrier.zero()), 0);
  EXPECT_EQ(counted.calls(), 0);
  // The cancellation is not remembered.
  EXPECT_EQ(Scalar(chain + 1), 1);
  EXPECT_EQ(counted.calls(), 40);
}

TEST_P(ControlsTest, SharedWorkIsSkippedOnlyWhenAllThatNeedItAreCancelled) {
  for (const bool cancels_both : {false, true}) {
    const Barrier barrier;
    const Counted shared;
    const Counted own;
    const Matrix common = shared(shared(barrier.zero()));
    std::stop_source first;
    std::stop_source second;
    Future<HostMatrix> a = runtime()->Submit(own(common), {.stop = first.get_token()});
    Future<HostMatrix> b = runtime()->Submit(common + 5, {.stop = second.get_token()});
    barrier.AwaitEntered();
    first.request_stop();
    if (cancels_both) second.request_stop();
    barrier.Open();
    EXPECT_TRUE(IsCancelled(a.Get(kPatience)));
    if (cancels_both) {
      EXPECT_TRUE(IsCancelled(b.Get(kPatience)));
    } else {
      EXPECT_EQ(ScalarOf(std::move(b)), 5);
    }
    EXPECT_EQ(Scalar(barrier.zero()), 0);
    EXPECT_EQ(shared.calls(), cancels_both ? 0 : 2);
    EXPECT_EQ(own.calls(), 0);
  }
}

TEST_P(ControlsTest, AHeldResultKeepsWorkThatACancelledRequestStarted) {
  const Barrier barrier;
  const Matrix value = Counted()(barrier.zero());
  std::stop_source stop;
  Future<HostMatrix> cancelled = runtime()->Submit(value, {.stop = stop.get_token()});
  const Matrix held = runtime()->Materialize(value);
  const Matrix dropped = runtime()->Materialize(value + 1, {.stop = stop.get_token()});
  stop.request_stop();
  EXPECT_TRUE(IsCancelled(runtime()->Ready(dropped).Get(kPatience)));
  barrier.Open();
  EXPECT_EQ(Scalar(held), 0);
  EXPECT_TRUE(IsCancelled(Get(dropped)));
}

TEST_P(ControlsTest, ATaskThatRunsOnceDoesSoHoweverItsRequestsAreCancelled) {
  Runtime& shared = *runtime();
  for (int round = 0; round < 200; ++round) {
    const Counted once({.name = "Once"});
    const Matrix output = once(Uniformly(1, 1, round) * 2);
    std::stop_source stop;
    const std::jthread racer([&] {
      Future<HostMatrix> unwanted = shared.Submit(output + 1, {.stop = stop.get_token()});
      stop.request_stop();
    });
    if (round % 2 == 0) std::this_thread::yield();
    ASSERT_EQ(Scalar(output + 2), 2);
    ASSERT_EQ(once.calls(), 1);
  }
}

TEST_P(ControlsTest, ARequestThatIsAlreadyUnwantedIsNotPlanned) {
  std::stop_source stop;
  stop.request_stop();
  EXPECT_TRUE(IsCancelled(runtime()->Submit(Fill(1, 1, 1), {.stop = stop.get_token()}).Get()));
  EXPECT_TRUE(
      Fails(runtime()->Materialize(Fill(1, 1, 1), {.deadline = absl::InfinitePast()}).status(),
            StatusCode::kDeadlineExceeded, "deadline"));
  const RuntimeStats stats = runtime()->stats();
  EXPECT_THAT((std::array{stats.plans, stats.cancelled, stats.expired, stats.queued}),
              ElementsAre(0, 1, 1, 0));
}

TEST_P(ControlsTest, ADeadlineFailsOnlyTheRequestThatMissesIt) {
  const Barrier barrier;
  const Counted counted;
  Future<HostMatrix> patient =
      runtime()->Submit(barrier.zero() + 3, {.deadline = absl::Now() + absl::Hours(1e7)});
  Future<HostMatrix> hasty = runtime()->Submit(counted(barrier.zero()),
                                               {.deadline = absl::Now() + absl::Milliseconds(20)});
  EXPECT_TRUE(Fails(hasty.Get(kPatience), StatusCode::kDeadlineExceeded, "passed its deadline"));
  barrier.Open();
  EXPECT_EQ(ScalarOf(std::move(patient)), 3);
  EXPECT_EQ(counted.calls(), 0);
}

TEST_P(ControlsTest, AnUrgentRequestPassesWhatIsLaunched) {
  const TestRuntime runtime(GetParam(), {.compute_streams = 1});
  const auto request = [] { return Sum(Uniformly(4, 4, 1) + 1); };
  EXPECT_EQ(runtime.Scalar(request()), 32);
  ASSERT_OK(runtime->Prepare({request()}).Get(kPatience));
  const Flag released(GetParam());
  std::vector<Future<HostMatrix>> busy;
  for (Priority priority : {Priority::kLow, Priority::kNormal}) {
    const Flag started(GetParam());
    busy.push_back(runtime->Submit(started.RaiseAndAwait(released), {.priority = priority}));
    ASSERT_TRUE(started.Await());
  }
  for (int i = 0; i < 4; ++i)
    EXPECT_EQ(ScalarOf(runtime->Submit(request(), {.priority = Priority::kHigh})), 32);
  released.Raise();
  for (Future<HostMatrix>& future : busy) EXPECT_EQ(ScalarOf(std::move(future)), 1);
}

TEST(PriorityTest, SharedWorkTakesItsHighestWaitersPriority) {
  const TestRuntime runtime(TestDevice::kChecked);
  runtime.checker().Stall("low0");
  std::vector<Future<HostMatrix>> low(8);  // More than can be launched.
  for (auto& future : low)
    future = runtime->Submit(Counted()(Uniformly(1, 1, 1)), {.priority = Priority::kLow});
  const Counted counted;
  const Matrix shared = counted(counted(Uniformly(1, 1, 2)));
  low.push_back(runtime->Submit(shared, {.priority = Priority::kLow}));
  EXPECT_EQ(ScalarOf(runtime->Submit(shared + 9, {.priority = Priority::kHigh})), 9);
  EXPECT_EQ(counted.calls(), 2);
  EXPECT_FALSE(low[0].IsReady());
  runtime.checker().Resume("low0");
  for (auto& future : low) EXPECT_EQ(ScalarOf(std::move(future)), 0);
}

// The steps are blocking ones, for whose threads all priorities compete.
TEST(PriorityTest, HigherGoesFirstAndLowerIsNotStarved) {
  const TestRuntime runtime(TestDevice::kCpu, {.reuse = false});
  const Barrier barrier;
  std::mutex mutex;
  std::string order;
  const Task note({.blocking = true}, [&](const TaskContext& context) {
    const std::scoped_lock lock(mutex);
    order += context.parameters;
    SetBytes(context, context.outputs[0], 0);
    return absl::OkStatus();
  });
  std::vector<Future<HostMatrix>> futures;
  const auto add = [&](const char* name, Priority priority, int count) {
    for (int i = 0; i < count; ++i)
      futures.push_back(
          runtime->Submit(note.Apply({barrier.zero()}, {1, 1}, name), {.priority = priority}));
  };
  add("l", Priority::kLow, 200);
  add("H", Priority::kHigh, 200);
  barrier.Open();
  ASSERT_OK(WhenAll(std::move(futures)).Get(kPatience));
  EXPECT_THAT(std::ranges::count(order.substr(0, 180), 'l'),
              testing::AllOf(testing::Ge(10), testing::Le(40)))
      << order;
}

TEST_P(ControlsTest, AFullQueueRefusesAtOnceAndOnlyItsOwnPriority) {
  const TestRuntime runtime(GetParam(), {.queue = {.requests = 2, .when_full = WhenFull::kRefuse}});
  const Barrier barrier;
  Future<HostMatrix> first = runtime->Submit(barrier.zero() + 1);
  const Matrix second = runtime->Materialize(barrier.zero() + 2);
  const int64_t plans = runtime->stats().plans;
  EXPECT_TRUE(Fails(runtime->Submit(Fill(1, 1, 3)).Get(absl::ZeroDuration()),
                    StatusCode::kResourceExhausted, "queue for normal priority is full"));
  EXPECT_TRUE(
      Fails(runtime->Materialize(Fill(1, 1, 3)).status(), StatusCode::kResourceExhausted, "full"));
  const RuntimeStats stats = runtime->stats();
  EXPECT_THAT((std::array{stats.plans, stats.refused, stats.queued}), ElementsAre(plans, 2, 2));
  EXPECT_EQ(ScalarOf(runtime->Submit(Fill(1, 1, 4), {.priority = Priority::kHigh})), 4);
  barrier.Open();
  EXPECT_EQ(ScalarOf(std::move(first)), 1);
  ASSERT_OK(runtime->Ready(second).Get(kPatience));
  // A caller that has its answer always finds its place free again.
  Future<HostMatrix> one = runtime->Submit(second);
  for (int i = 0; i < 100; ++i) ASSERT_EQ(runtime.Scalar(Uniformly(1, 1, i) + 1), i + 1);
}

TEST_P(ControlsTest, BytesFillAQueueToo) {
  const TestRuntime runtime(GetParam(), {.queue = {.bytes = 1000, .when_full = WhenFull::kRefuse}});
  const Barrier barrier;
  Future<HostMatrix> large = runtime->Submit(Sum(Uniformly(100, 100, 1) + barrier.zero()));
  EXPECT_TRUE(Fails(runtime.Get(Fill(1, 1, 1)), StatusCode::kResourceExhausted, "80008 bytes"));
  barrier.Open();
  EXPECT_EQ(ScalarOf(std::move(large)), 10000);
  EXPECT_EQ(runtime.Scalar(Fill(1, 1, 1)), 1);
}

TEST_P(ControlsTest, ACallerWaitsForRoomUntilItIsStoppedOrLate) {
  const TestRuntime runtime(GetParam(), {.queue = {.requests = 1}});
  const Barrier barrier;
  Future<HostMatrix> first = runtime->Submit(barrier.zero());
  EXPECT_TRUE(Fails(
      runtime->Submit(Fill(1, 1, 1), {.deadline = absl::Now() + absl::Milliseconds(10)}).Get(),
      StatusCode::kDeadlineExceeded, "deadline"));
  std::atomic<bool> is_served = false;
  const std::jthread waiter([&] { is_served = runtime.Scalar(Fill(1, 1, 2)) == 2; });
  {
    const std::jthread stopped([&](std::stop_token stop) {
      EXPECT_TRUE(IsCancelled(runtime->Submit(Fill(1, 1, 3), {.stop = std::move(stop)}).Get()));
    });
    absl::SleepFor(absl::Milliseconds(20));
  }
  EXPECT_FALSE(is_served);
  barrier.Open();
  EXPECT_EQ(ScalarOf(std::move(first)), 0);
}

TEST_P(ControlsTest, ShutdownDrainsForAsLongAsItIsAllowed) {
  for (const bool drains : {true, false}) {
    const TestRuntime runtime(GetParam());
    const Barrier barrier;
    Future<HostMatrix> accepted = runtime->Submit(barrier.zero() + 6);
    barrier.AwaitEntered();
    EXPECT_OK(runtime->health());
    std::jthread closer([&] { runtime->Shutdown(drains ? kPatience : absl::Milliseconds(1)); });
    while (runtime->health().ok()) std::this_thread::yield();
    EXPECT_TRUE(Fails(runtime.Get(Fill(1, 1, 1)), StatusCode::kCancelled, "shut down"));
    // Actions are refused once the actor is stopping.
    while (!drains && runtime->TrimCache().Get().ok()) std::this_thread::yield();
    barrier.Open();
    closer.join();
    EXPECT_EQ(accepted.Get(absl::ZeroDuration()).status().code(),
              drains ? StatusCode::kOk : StatusCode::kCancelled);
  }
}

TEST_P(ControlsTest, AGraphPastTheLimitIsRefusedAndWorksInParts) {
  const TestRuntime runtime(GetParam(), {.max_graph_nodes = 100});
  Matrix half = Uniformly(1, 1, 0);
  for (int i = 0; i < 60; ++i) half = half + 1;
  const auto more = [](Matrix x) {
    for (int i = 0; i < 60; ++i) x = x + 1;
    return x;
  };
  EXPECT_TRUE(
      Fails(runtime.Get(more(half)), StatusCode::kResourceExhausted, "more than 100 nodes"));
  EXPECT_EQ(runtime.Scalar(more(runtime->Materialize(half))), 120);
}

TEST_P(ControlsTest, AnIndexOutOfRangeFailsThatRequestAlone) {
  const Matrix table = runtime()->Materialize(MatrixFrom({{10}, {20}, {30}}));
  std::vector<Future<HostMatrix>> futures(100);
  for (int i = 0; i < 100; ++i)
    futures[i] = runtime()->Submit(
        GatherRows(table, Uniformly(1, 1, i == 50 ? 1e12 : i % 3, DType::kInt64)) + 1);
  for (int i = 0; i < 100; ++i) {
    if (i == 50) {
      EXPECT_TRUE(Fails(futures[i].Get(kPatience), StatusCode::kInvalidArgument, "GatherRows"));
    } else {
      EXPECT_EQ(ScalarOf(std::move(futures[i])), i % 3 * 10 + 11);
    }
  }
  EXPECT_OK(runtime()->health());
}

TEST_P(ControlsTest, AnIdleRuntimeUsesUnderAHundredthOfACore) {
  for (int i = 0; i < 5; ++i) EXPECT_EQ(Scalar(Sum(Uniformly(4, 4, i) * 2)), 32 * i);
  const Matrix cached = Uniformly(64, 64, 1);
  EXPECT_EQ(Scalar(Sum(cached)), 4096);
  absl::SleepFor(absl::Milliseconds(500));
  const std::clock_t before = std::clock();
  absl::SleepFor(absl::Seconds(2));
  EXPECT_LT(std::clock() - before, 2 * CLOCKS_PER_SEC / 100);
}

}  // namespace
}  // namespace weir
