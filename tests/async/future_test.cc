#include "weir/future.h"

#include <stdexcept>
#include <thread>

#include "async/thread_pool.h"
#include "async/wait_policy.h"
#include "tests/support/matchers.h"

namespace weir {
namespace {

using absl::StatusCode;

const absl::Duration kLong = absl::Seconds(60);

class QueueExecutor final : public Executor {
 public:
  void Execute(absl::AnyInvocable<void()> task) override { tasks.push_back(std::move(task)); }
  std::vector<absl::AnyInvocable<void()>> tasks;
};

TEST(FutureTest, GetWaitsForAnotherThread) {
  auto [promise, future] = Promise<std::unique_ptr<int>>::Create();
  const std::jthread setter([&promise] { promise.Set(std::make_unique<int>(7)); });
  EXPECT_EQ(**std::move(future).Get(), 7);
}

TEST(FutureTest, ATimeoutLeavesTheFutureUsable) {
  auto [promise, future] = Promise<int>::Create();
  EXPECT_TRUE(Fails(future.Get(absl::Milliseconds(1)), StatusCode::kDeadlineExceeded, "1ms"));
  EXPECT_FALSE(future.IsReady());
  promise.Set(3);
  promise.Set(4);
  EXPECT_EQ(*future.Get(absl::ZeroDuration()), 3);
  EXPECT_TRUE(Fails(future.Get(kLong), StatusCode::kFailedPrecondition, "empty"));
}

TEST(FutureTest, ADroppedOrReplacedPromiseIsAnError) {
  Future<int> orphan = Promise<int>::Create().second;
  EXPECT_TRUE(Fails(orphan.Get(kLong), StatusCode::kAborted, "dropped"));
  auto [promise, future] = Promise<void>::Create();
  promise = {};
  EXPECT_TRUE(Fails(future.Get(kLong), StatusCode::kAborted, "dropped"));
}

TEST(FutureTest, ThenUnwrapsWhateverTheContinuationReturns) {
  auto [inner_promise, inner] = Promise<int>::Create();
  int seen = 0;
  Future<void> last =
      Future<int>(1)
          .Then([](int x) { return x + 1; })
          .Then([](int x) { return absl::StatusOr<int>(x * 10); })
          .Then([&](int x) { return std::move(inner).Then([x](int y) { return x + y; }); })
          .Then([&](int x) { seen = x; })
          .Then([] { return absl::NotFoundError("end"); });
  EXPECT_EQ(seen, 0);
  inner_promise.Set(3);
  EXPECT_TRUE(Fails(last.Get(kLong), StatusCode::kNotFound, "end"));
  EXPECT_EQ(seen, 23);
}

TEST(FutureTest, AnErrorSkipsContinuationsAndReachesOnReady) {
  absl::Status seen;
  Future<int>(absl::DataLossError("bad"))
      .Then([](int) { ADD_FAILURE(); })
      .OnReady([&](absl::Status status) { seen = std::move(status); });
  EXPECT_TRUE(Fails(seen, StatusCode::kDataLoss, "bad"));
}

TEST(FutureTest, AContinuationThatThrowsGivesANamedError) {
  EXPECT_TRUE(Fails(Future<int>(1).Then([](int) -> int { throw std::runtime_error("oops"); }).Get(),
                    StatusCode::kUnknown, "a continuation threw: exception: oops"));
  EXPECT_NO_THROW(
      Future<int>(1).OnReady([](const Result<int>&) { throw std::runtime_error("oops"); }));
}

TEST(FutureTest, ContinuationsRunOnTheChosenExecutorAndStayThere) {
  const auto executor = std::make_shared<QueueExecutor>();
  Future<int> future =
      Future<int>(1).Then(executor, [](int x) { return x + 1; }).Then([](int x) { return x * 2; });
  for (size_t i = 0; i < 2; ++i) {
    EXPECT_FALSE(future.IsReady());
    std::exchange(executor->tasks.at(i), nullptr)();
  }
  EXPECT_EQ(*future.Get(kLong), 4);
}

TEST(FutureTest, AChainWithoutAnExecutorTakesThatOfAFutureThatItReturns) {
  const auto executor = std::make_shared<QueueExecutor>();
  auto [promise, inner] = Promise<int>::Create(executor);
  Future<int> last =
      Future<int>(1).Then([&](int) { return std::move(inner); }).Then([](int x) { return x; });
  promise.Set(5);
  EXPECT_FALSE(last.IsReady());
  executor->tasks.at(0)();
  EXPECT_EQ(*last.Get(kLong), 5);
}

TEST(FutureTest, AnExecutorThatDropsItsTaskFailsTheFuture) {
  const auto executor = std::make_shared<QueueExecutor>();
  Future<int> future = Future<int>(1).Then(executor, [](int x) { return x; });
  executor->tasks.clear();
  EXPECT_TRUE(Fails(future.Get(kLong), StatusCode::kAborted, "dropped"));
}

TEST(FutureTest, ALongChainNeedsNoDeepStack) {
  for (const bool is_dropped : {false, true}) {
    auto [promise, future] = Promise<int>::Create();
    for (int i = 0; i < 50000; ++i) future = std::move(future).Then([](int x) { return x + 1; });
    if (!is_dropped) promise.Set(0);
    promise = {};
    EXPECT_EQ(future.Get(kLong).value_or(-1), is_dropped ? -1 : 50000);
  }
}

TEST(FutureTest, WhenAllKeepsOrderAndWaitsForEveryone) {
  auto [first, a] = Promise<int>::Create();
  std::vector<Future<int>> futures;
  futures.push_back(std::move(a));
  futures.emplace_back(2);
  Future<std::vector<int>> all = WhenAll(std::move(futures));
  first.Set(1);
  EXPECT_THAT(*all.Get(kLong), testing::ElementsAre(1, 2));

  auto [late, b] = Promise<void>::Create();
  std::vector<Future<void>> failing;
  failing.push_back(std::move(b));
  failing.emplace_back(absl::InternalError("second"));
  Future<void> done = WhenAll(std::move(failing));
  EXPECT_FALSE(done.IsReady());
  late.Set(absl::InternalError("first"));
  EXPECT_TRUE(Fails(done.Get(kLong), StatusCode::kInternal, "first"));
  EXPECT_OK(WhenAll(std::vector<Future<int>>()).Get());
}

Future<int> AddWhenReady(Future<int> a, Future<int> b) {
  const absl::StatusOr<int> x = co_await std::move(a);
  const absl::StatusOr<int> y = co_await std::move(b);
  if (*x < 0) throw std::runtime_error("negative");
  if (!y.ok()) co_return y.status();
  co_return *x + *y;
}

TEST(FutureTest, CoroutinesAwaitValuesAndErrors) {
  auto [promise, late] = Promise<int>::Create(std::make_shared<ThreadPool>(1));
  Future<int> sum = AddWhenReady(std::move(late), Future<int>(2));
  EXPECT_FALSE(sum.IsReady());
  promise.Set(40);
  EXPECT_EQ(*sum.Get(kLong), 42);
  EXPECT_TRUE(
      Fails(AddWhenReady(Future<int>(1), {}).Get(), StatusCode::kFailedPrecondition, "empty"));
  EXPECT_TRUE(Fails(AddWhenReady(Future<int>(-1), {}).Get(), StatusCode::kUnknown, "negative"));
}

TEST(FutureTest, ACoroutineWhoseExecutorDropsItsTaskGetsAnError) {
  const auto executor = std::make_shared<QueueExecutor>();
  auto [promise, late] = Promise<int>::Create(executor);
  Future<int> sum = AddWhenReady(Future<int>(1), std::move(late));
  promise.Set(2);
  executor->tasks.clear();
  EXPECT_TRUE(Fails(sum.Get(absl::ZeroDuration()), StatusCode::kAborted, "executor dropped"));
}

TEST(FutureTest, SettingRacesWithSubscribing) {
  for (int i = 0; i < 500; ++i) {
    auto [promise, future] = Promise<int>::Create();
    const std::jthread setter([&promise, i] { promise.Set(i); });
    EXPECT_EQ(*std::move(future).Then([](int x) { return x; }).Get(kLong), i);
  }
}

TEST(FutureTest, AThreadThatMustNotWaitGetsAnError) {
  auto [promise, future] = Promise<int>::Create();
  RefuseWaits policy;
  EXPECT_TRUE(Fails(future.Get(kLong), StatusCode::kFailedPrecondition, "deadlock"));
  promise.Set(1);
  EXPECT_OK(future.Get(kLong));
}

// Each level waits, on its executor's only worker, for a task queued behind it on the next.
int Nest(const std::vector<std::shared_ptr<Executor>>& executors, int depth) {
  if (depth == 0) return 0;
  return Future<int>(depth)
      .Then(executors[depth % executors.size()],
            [&](int) { return 1 + Nest(executors, depth - 1); })
      .Get(kLong)
      .value_or(-100);
}

TEST(ThreadPoolTest, GetInsideAContinuationCompletesWithOneWorker) {
  std::vector<std::shared_ptr<Executor>> executors = {std::make_shared<ThreadPool>(1)};
  EXPECT_EQ(Nest(executors, 40), 40);
  executors.push_back(std::make_shared<ThreadPool>(1));
  EXPECT_EQ(Nest(executors, 40), 40);
}

TEST(ThreadPoolTest, DrainWaitsForTasksThatTasksAdd) {
  const auto executor = std::make_shared<ThreadPool>(2);
  int count = 0;
  std::function<void()> again = [&] {
    if (++count < 100) executor->Execute(again);
  };
  executor->Execute(again);
  executor->Drain();
  EXPECT_EQ(count, 100);
}

}  // namespace
}  // namespace weir
