// Sharing between requests, Materialize, and loops.

#include <pthread.h>

#include <latch>
#include <thread>

#include "device/checked/checker.h"
#include "examples/ridge.h"
#include "tests/support/tasks.h"

namespace weir {
namespace {

using absl::StatusCode;
using testing::ElementsAre;

// Sanitizers slow everything, and need the length less.
#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
constexpr int kLongChain = 20000;
#else
constexpr int kLongChain = 1000000;
#endif

bool RunOnStack(size_t bytes, std::function<void()> body) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, bytes);
  const auto call = [](void* function) -> void* {
    (*static_cast<std::function<void()>*>(function))();
    return nullptr;
  };
  pthread_t thread = {};
  return pthread_create(&thread, &attributes, call, &body) == 0 &&
         pthread_join(thread, nullptr) == 0;
}

class ReuseTest : public RuntimeTest {};
WEIR_ON_EVERY_DEVICE(ReuseTest);

TEST_P(ReuseTest, EachFoldsGramMatrixIsComputedOnceWhoeverAsks) {
  constexpr int kFolds = 8;
  constexpr int kClients = 16;
  const Matrix x = FromHost(RandomHost(803, 20, 1));
  const Matrix y = FromHost(RandomHost(803, 1, 2));
  for (const bool reuse : {true, false}) {
    const TestRuntime runtime(GetParam(), {.reuse = reuse, .rewrites = false, .fusion = false});
    std::latch start(kClients);
    std::vector<std::jthread> clients;
    clients.reserve(kClients);
    for (int client = 0; client < kClients; ++client) {
      clients.emplace_back([&, client] {
        start.arrive_and_wait();
        for (int fold = 0; fold < kFolds; ++fold) {
          EXPECT_OK(runtime.Get(examples::HeldOutError(x, y, kFolds, fold, client)));
        }
      });
    }
    clients.clear();
    // A request has three products. X'X and X'y do not depend on its lambda.
    const int requests = kFolds * kClients;
    EXPECT_EQ(runtime.Steps("MatMul"), requests + 2 * (reuse ? kFolds : requests));
  }
}

TEST_P(ReuseTest, AFusedPlanAlsoComputesEachGramMatrixOnce) {
  const Matrix x = FromHost(RandomHost(803, 20, 1));
  std::vector<std::jthread> clients(16);
  TestRuntime& shared = runtime();
  for (int client = 0; client < 16; ++client) {
    clients[client] = std::jthread([&, client] {
      for (int fold = 0; fold < 8; ++fold) {
        const Matrix train = RBind({Slice(x, {0, fold * 100}), Slice(x, {fold * 100 + 100, 803})});
        EXPECT_OK(shared.Get(MatMul(Transpose(train), train) + client * Eye(20)));
      }
    });
  }
  clients.clear();
  // One for the rows above each fold but the first, and one for those below each.
  EXPECT_EQ(runtime().Steps("MatMul"), 7 + 8);
}

TEST_P(ReuseTest, WorkInFlightIsShared) {
  const Flag started(GetParam());
  const Flag go(GetParam());
  const Matrix slow = started.RaiseAndAwait(go);
  Future<HostMatrix> first = runtime()->Submit(RBind({slow, slow}));
  Future<HostMatrix> second = runtime()->Submit(RBind({slow, slow}));
  go.Raise();
  EXPECT_THAT(CellsOf(*first.Get(kPatience)), ElementsAre(1, 1));
  EXPECT_THAT(CellsOf(*second.Get(kPatience)), ElementsAre(1, 1));
  EXPECT_EQ(runtime().Steps("RBind"), 1);
}

TEST_P(ReuseTest, InputsWithEqualShapesShareNothing) {
  for (int i = 0; i < 5; ++i) EXPECT_EQ(Scalar(Sum(Uniformly(4, 4, i))), 16 * i);
  EXPECT_EQ(runtime()->stats().reuse_hits, 0);
}

TEST_P(ReuseTest, AnEntryClaimedByARequestSurvivesPressureBeforeItsLaunch) {
  constexpr size_t kBytes = sizeof(double) * 32 * 32;
  const TestRuntime runtime(GetParam(), {.device_memory = 3 * kBytes});
  const Matrix cached = MatMul(Fill(32, 17, 1), Fill(17, 32, 2));
  EXPECT_OK(runtime.Get(cached));

  // This request has claimed the entry, and cannot launch until the gate opens.
  std::latch open(1);
  const Task gate({.blocking = true}, [&](const TaskContext& context) {
    open.wait();
    SetBytes(context, context.outputs[0], 0);
    return absl::OkStatus();
  });
  Future<HostMatrix> late = runtime->Submit(cached + gate.Apply({}, {1, 1}));
  EXPECT_OK(runtime->TrimCache().Get(kPatience));
  for (int i = 0; i < 10; ++i) EXPECT_OK(runtime.Get(Uniformly(32, 32, i) + 1));
  open.count_down();
  EXPECT_TRUE(Near(CellsOf(*late.Get(kPatience)), std::vector<double>(1024, 34)));
  EXPECT_EQ(runtime.Steps("MatMul"), 1);
  EXPECT_GE(runtime->stats().spilled_bytes, kBytes);
}

TEST_P(ReuseTest, AMaterialisedMatrixHasTheSameKeyAndNoInputs) {
  auto cells = std::make_shared<double>(3);
  const std::weak_ptr<double> watch = cells;
  Matrix source = FromHost(HostMatrix::Shared({1, 1}, std::exchange(cells, nullptr))) * 2;
  const Matrix held = runtime()->Materialize(source);
  EXPECT_EQ(Scalar(MatMul(source, source)), 36);
  EXPECT_EQ(Scalar(MatMul(held, held)), 36);
  EXPECT_EQ(runtime()->stats().reuse_hits,
            2);  // `source` found what is held, and then `held` the product.
  source = {};
  EXPECT_OK(runtime()->TrimCache().Get(kPatience));
  EXPECT_EQ(Scalar(held + 1), 7);
  EXPECT_TRUE(watch.expired());
}

TEST_P(ReuseTest, MaterialisingAnInputUploadsIt) {
  const Matrix held = runtime()->Materialize(Uniformly(8, 8, 1));
  EXPECT_OK(runtime()->Ready(held).Get(kPatience));
  EXPECT_EQ(runtime()->stats().uploaded_bytes, 512);
  EXPECT_EQ(Scalar(Sum(held)), 64);
  EXPECT_EQ(runtime()->stats().uploaded_bytes, 512);
}

TEST_P(ReuseTest, AFailureMarksTheHandleAndNotTheKey) {
  std::atomic<int> calls = 0;
  const Task flaky({.name = "Flaky", .pure = true}, [&](const TaskContext& context) {
    SetBytes(context, context.outputs[0], 0);
    return ++calls == 1 ? absl::UnavailableError("not now") : absl::OkStatus();
  });
  const Matrix value = flaky.Apply({}, {1, 1});
  const Matrix held = runtime()->Materialize(value);
  EXPECT_TRUE(
      Fails(runtime()->Ready(held).Get(kPatience), StatusCode::kUnavailable, "Flaky: not now"));
  auto futures = runtime()->Submit({held + 1, value + 2});
  EXPECT_TRUE(Fails(futures[0].Get(kPatience), StatusCode::kUnavailable, "not now"));
  EXPECT_EQ(futures[1].Get(kPatience)->at(0, 0), 2);
  const Matrix derived = runtime()->Materialize(held * 3);
  EXPECT_EQ(derived.rows(), 1);
  EXPECT_TRUE(Fails(runtime()->Ready(derived).Get(kPatience), StatusCode::kUnavailable, "not now"));
}

TEST_P(ReuseTest, AMaterialisedMatrixBelongsToItsRuntime) {
  const Matrix held = runtime()->Materialize(Fill(1, 1, 2));
  const TestRuntime other(TestDevice::kCpu);
  EXPECT_TRUE(Fails(other.Get(held + 1), StatusCode::kFailedPrecondition, "another runtime"));
  EXPECT_TRUE(Fails(other->Ready(held).Get(), StatusCode::kFailedPrecondition, "Materialize"));
  EXPECT_TRUE(Fails(runtime()->Submit(held, {.device = 99}).Get(), StatusCode::kInvalidArgument,
                    "no device 99"));
}

TEST_P(ReuseTest, ALoopWithoutMaterializeTakesLinearWorkAndLittleMemory) {
  constexpr int kTurns = 300;
  constexpr size_t kBytes = 1024 * sizeof(double);
  for (const bool reuse : {true, false}) {
    const TestRuntime runtime(GetParam(),
                              {.device_memory = 20 * kBytes, .reuse = reuse, .fusion = false});
    Matrix a = Uniformly(1024, 1, 0);
    Matrix b = Uniformly(1024, 1, 1);
    Matrix total = a;  // Needs every a, and is not submitted until the end.
    for (int turn = 1; turn <= kTurns; ++turn) {
      const Matrix next = Maximum(a, b);
      b = Minimum(a, b) + 2;
      a = next;
      total = total + a;
      ASSERT_EQ(runtime.Scalar(Max(a)), turn);
      ASSERT_EQ(runtime.Scalar(Max(b)), turn + 1);
    }
    const RuntimeStats stats = runtime->stats();
    EXPECT_LE(stats.host_bytes - stats.host_cached_bytes, 20 * kBytes);
    EXPECT_EQ(runtime.Scalar(Max(total)), kTurns * (kTurns + 1) / 2);
    // Starting over each turn would take 900 steps a turn, on average.
    EXPECT_LT(runtime->stats().steps, kTurns * (reuse ? 20 : 50));
  }
}

TEST_P(ReuseTest, AChainOfAnyLengthNeedsLittleStack) {
  if (GetParam() == TestDevice::kChecked) GTEST_SKIP() << "its delays add up to minutes";
  const auto body = [&] {
    Matrix x = Uniformly(1, 1, 0);
    for (int i = 0; i < kLongChain; ++i) x = x + 1;
    EXPECT_EQ(Scalar(x), kLongChain);
    Matrix unused = Uniformly(1, 1, 0);
    for (int i = 0; i < kLongChain; ++i) unused = -unused;
  };
  runtime();
  // Libraries' thread-local storage comes out of the stack too, so find how much that takes.
  size_t least = 16 << 10;
  while (!RunOnStack(least, [] {})) least += 16 << 10;
  EXPECT_TRUE(RunOnStack(least + (240 << 10), body));
}

TEST_P(ReuseTest, ManyUnfusedStepsInOneChainSettleWithoutRecursion) {
  const TestRuntime runtime(GetParam(), {.fusion = false});
  Matrix x = Uniformly(1, 1, 0);
  Matrix failing = Solve(x, x);
  const int length = GetParam() == TestDevice::kChecked ? 500 : kLongChain / 20;
  for (int i = 0; i < length; ++i) {
    x = x + 1;
    failing = -failing;
  }
  EXPECT_EQ(runtime.Scalar(x), length);
  EXPECT_TRUE(Fails(runtime.Get(failing), StatusCode::kInvalidArgument, "singular"));
}

TEST_P(ReuseTest, ASharedSubexpressionIsVisitedOnce) {
  Matrix x = Uniformly(1, 1, 1);
  for (int i = 0; i < 200; ++i) x = x + x;
  EXPECT_EQ(Scalar(x), 0x1p200);
}

TEST(CheckedReuseTest, MaterializeWaitsWhenTheCallerIsFarAhead) {
  const TestRuntime runtime(TestDevice::kChecked, {.compute_streams = 1});
  runtime.checker().Stall("compute0");
  std::atomic<int> calls = 0;
  Matrix x = Fill(1, 1, 0);
  std::jthread loop([&] {
    for (; calls < 200; ++calls) x = runtime->Materialize(x + 1);
  });
  while (calls < 64) std::this_thread::yield();
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  EXPECT_EQ(calls, 64);
  runtime.checker().Resume("compute0");
  loop.join();
  EXPECT_EQ(runtime.Scalar(x), 200);
}

}  // namespace
}  // namespace weir
