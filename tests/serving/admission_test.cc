// One caller does not harm another: what is refused, what counts against a quota, and who goes
// next.

#include <atomic>
#include <memory>
#include <thread>
#include <vector>

#include "device/checked/checker.h"
#include "tests/runtime/squares.h"
#include "tests/serving/holdups.h"

namespace weir::squares {
namespace {

using absl::StatusCode;

class AdmissionTest : public RuntimeTest {};
WEIR_ON_EVERY_DEVICE(AdmissionTest);

testing::AssertionResult IsOverQuota(const absl::Status& status) {
  return Fails(status, StatusCode::kResourceExhausted, "would need");
}

TEST_P(AdmissionTest, ImpossibleRequestsTakeNoRoomInTheQueue) {
  const TestRuntime runtime(GetParam(), {.queue = {.requests = 8, .when_full = WhenFull::kRefuse}});
  const auto noisy = runtime->CreateTenant({});
  const auto quiet = runtime->CreateTenant({});
  const std::jthread flood([&](const std::stop_token& stop) {
    const Matrix index = Uniformly(1, 1, 3, DType::kInt64);
    const Matrix column = Fill(int64_t{1} << 20, 1, 1);
    do {
      for (const Matrix& impossible :
           {OneHot(index, int64_t{1} << 40), Max(Solve(MatMul(column, Transpose(column)), column))})
        EXPECT_TRUE(absl::IsResourceExhausted(noisy->Submit(impossible).Get(kPatience).status()));
    } while (!stop.stop_requested());
  });
  for (int i = 0; i < 300; ++i) ASSERT_OK(quiet->Submit(Uniformly(1, 1, i) + 1).Get(kPatience));
  EXPECT_EQ(runtime->stats().refused, 0);
}

TEST_P(AdmissionTest, ATenantThatFillsTheQueueLeavesAnotherItsPart) {
  const TestRuntime runtime(
      GetParam(), {.queue = {.requests = 4, .bytes = 8 * kBytes, .when_full = WhenFull::kRefuse}});
  const auto noisy = runtime->CreateTenant({});
  const auto quiet = runtime->CreateTenant({});
  for (const int64_t rows : {int64_t{1}, 9 * kSide}) {
    const Barrier barrier;
    const auto flood = [&](Tenant& tenant, int64_t height) {
      std::vector<Future<HostMatrix>> accepted;
      while (accepted.empty() || !accepted.back().IsReady())
        accepted.push_back(tenant.Submit(Fill(height, kSide, 1) + barrier.zero()));
      EXPECT_TRUE(Fails(accepted.back().Get(kPatience), StatusCode::kResourceExhausted, "full"));
      accepted.pop_back();
      return accepted;
    };
    std::vector<Future<HostMatrix>> noisy_calls = flood(*noisy, rows);
    EXPECT_OK(quiet->Submit(Uniformly(1, 1, 1) + 1).Get(kPatience));
    std::vector<Future<HostMatrix>> quiet_calls = flood(*quiet, 1);
    EXPECT_EQ(noisy_calls.size(), rows == 1 ? 4 : 1);
    EXPECT_EQ(quiet_calls.size(), 2);
    barrier.Open();
    EXPECT_OK(WhenAll(std::move(noisy_calls)).Get(kPatience));
    EXPECT_OK(WhenAll(std::move(quiet_calls)).Get(kPatience));
  }
}

TEST_P(AdmissionTest, WhatCanNeverFitDisplacesNothing) {
  const TestRuntime runtime(GetParam(), {.device_memory = 16 * kBytes, .host_memory = 8 * kBytes});
  const std::vector<Matrix> weights = {Held(runtime, 1), Held(runtime, 2)};
  const int64_t steps = runtime->stats().steps;
  const auto is_refused = [&](const Matrix& held) {
    return Fails(runtime->Ready(held).Get(kPatience), StatusCode::kResourceExhausted, "needs");
  };
  EXPECT_TRUE(is_refused(runtime->Materialize(RandomUniform(1000 * kSide, kSide))));
  // Its operand would fit, and is not computed.
  const Matrix wide = CumSum(Fill(15 * kSide, kSide, 1), Axis::kEachCol);
  EXPECT_TRUE(Fails(runtime.Get(Sum(wide)), StatusCode::kResourceExhausted, "needs"));
  EXPECT_EQ(runtime->stats().steps, steps);
  EXPECT_EQ(runtime->stats().evictions, 0);

  const std::vector<Matrix> both =
      runtime->Materialize({RandomUniform(13 * kSide, kSide, {.seed = 1}),
                            RandomUniform(13 * kSide, kSide, {.seed = 2})});
  EXPECT_OK(runtime->Ready(both[0]).Get(kPatience));
  EXPECT_TRUE(is_refused(both[1]));
}

TEST_P(AdmissionTest, AMatrixThatRunsOutOfRoomMidwayHoldsNothing) {
  const TestRuntime runtime(
      GetParam(), {.device_memory = 16 * kBytes, .host_memory = 8 * kBytes, .reuse = false});
  std::vector<Matrix> weights(10);
  for (Matrix& held : weights) held = Held(runtime, 1);
  const Matrix failed = runtime->Materialize(RandomUniform(20 * kSide, kSide));
  EXPECT_TRUE(absl::IsResourceExhausted(runtime->Ready(failed).Get(kPatience)));
  EXPECT_TRUE(Near(runtime.Cells(Held(runtime, 2) + weights[0]), All(3)));
  EXPECT_TRUE(absl::IsResourceExhausted(runtime.Get(Sum(failed)).status()));
}

TEST_P(AdmissionTest, ASparseResultCountsAtItsRealSize) {
  const auto tenant = runtime()->CreateTenant({.held_bytes = 3 * kBytes});
  const auto hold = [&](const Matrix& x) { return runtime()->Ready(tenant->Materialize(x)).Get(); };
  // One full column and one full row, so the product is full although both are very sparse.
  const auto outer = [](int64_t side, double value) {
    const Matrix left = ToSparse(OneHot(Fill(side, 1, 0, DType::kInt64), 8) * value);
    return MatMul(left, Transpose(left));
  };
  EXPECT_TRUE(IsOverQuota(hold(outer(4 * kSide, 1))));
  const Matrix first = tenant->Materialize(outer(kSide, 2));
  ASSERT_OK(runtime()->Ready(first).Get(kPatience));
  EXPECT_TRUE(IsOverQuota(hold(outer(kSide, 3))));
  EXPECT_TRUE(IsOverQuota(hold(Fill(2 * kSide, kSide, 1))));
  EXPECT_OK(hold(Fill(kSide, kSide, 1)));
}

TEST_P(AdmissionTest, AnothersSparseResultCountsOnceItsSizeIsKnown) {
  const auto tenant = runtime()->CreateTenant({.held_bytes = kBytes});
  const Barrier barrier;
  const Matrix shared = runtime()->Materialize(ToSparse(Square(1) + barrier.zero()));
  const Matrix held = tenant->Materialize(shared);
  barrier.Open();
  EXPECT_TRUE(IsOverQuota(runtime()->Ready(held).Get(kPatience)));
  EXPECT_TRUE(Near(Cells(shared), All(1)));
  EXPECT_OK(runtime()->Ready(tenant->Materialize(Fill(kSide, kSide, 1))).Get(kPatience));
}

// Each is read twice, and the second time only after all have been read once.
Matrix KeepingAlive(const Counted& counted, int values) {
  std::vector<Matrix> alive;
  Matrix total = Fill(1, 1, 0);
  for (int i = 0; i < values; ++i)
    total = total + Sum(alive.emplace_back(counted(Fill(kSide, kSide, i))));
  for (const Matrix& value : alive) total = Sum(value + total);
  return total;
}

TEST_P(AdmissionTest, IntermediatesCountAgainstTheQuota) {
  const auto tenant = runtime()->CreateTenant({.held_bytes = 4 * kBytes});
  const Counted counted;
  EXPECT_TRUE(IsOverQuota(tenant->Submit(KeepingAlive(counted, 40)).Get(kPatience).status()));
  EXPECT_EQ(counted.calls(), 0);
  EXPECT_OK(tenant->Submit(KeepingAlive(counted, 3)).Get(kPatience));

  const Task greedy({.scratch_bytes = 5 * kBytes},
                    [](const TaskContext&) { return absl::OkStatus(); });
  EXPECT_TRUE(IsOverQuota(tenant->Submit(greedy.Apply({}, {1, 1})).Get(kPatience).status()));
}

TEST_P(AdmissionTest, FusingAndBatchingDoNotTakeARequestPastItsQuota) {
  const auto tenant = runtime()->CreateTenant({.held_bytes = 4 * kBytes});
  Matrix total = Fill(1, 1, 0);
  for (int i = 0; i < 32; ++i) total = total + Max(Solve(Square(0) + Eye(kSide), Square(i)));
  EXPECT_EQ(tenant->Submit(total).Get(kPatience).value().at(0, 0), 31 * 32 / 2);
}

TEST_P(AdmissionTest, BlockingTasksTakeTurnsAtTheQuotaForScratch) {
  const auto tenant = runtime()->CreateTenant({.held_bytes = 2 * kBytes});
  std::atomic<int> running = 0;
  const Task task({.pure = true, .blocking = true, .scratch_bytes = kBytes},
                  [&](const TaskContext&) {
                    EXPECT_LE(++running, 2);
                    std::this_thread::sleep_for(std::chrono::milliseconds(10));
                    --running;
                    return absl::OkStatus();
                  });
  std::vector<Matrix> results(8);
  for (size_t i = 0; i < results.size(); ++i)
    results[i] = task.Apply({}, {1, 1}, std::to_string(i));
  EXPECT_OK(WhenAll(tenant->Submit(results)).Get(kPatience));
}

TEST_P(AdmissionTest, StepsDoNotRunAheadPastTheQuota) {
  const TestRuntime runtime(GetParam(), {.device_memory = 24 * kBytes});
  std::vector<Matrix> weights(12);
  for (size_t i = 0; i < weights.size(); ++i) weights[i] = Held(runtime, static_cast<double>(i));
  const auto tenant = runtime->CreateTenant({.held_bytes = 3 * kBytes, .cached_bytes = 0});
  const Counted counted;
  // The replies are slower than the steps.
  std::vector<Matrix> results(60);
  for (size_t i = 0; i < results.size(); ++i)
    results[i] = counted(Fill(kSide, kSide, static_cast<double>(i)));
  EXPECT_OK(WhenAll(tenant->Submit(results)).Get(kPatience));

  // These would all wait on the device, for a reader that may never come.
  const Barrier barrier;
  const Matrix late = runtime->Materialize(barrier.zero());
  std::vector<Future<HostMatrix>> sums;
  sums.reserve(results.size());
  for (const Matrix& result : results) sums.push_back(tenant->Submit(Sum(result + late)));
  ASSERT_TRUE(Eventually([&] { return counted.calls() > 62; }));
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  barrier.Open();
  EXPECT_OK(sums.front().Get(kPatience));
  for (size_t i = 1; i < sums.size(); ++i) {
    const absl::Status status = sums[i].Get(kPatience).status();
    EXPECT_TRUE(status.ok() || IsOverQuota(status));
  }
  EXPECT_EQ(runtime->stats().spilled_bytes, 0);
}

TEST_P(AdmissionTest, SharedWeightsAreNotChargedToWhoeverCameFirst) {
  const TestRuntime runtime(GetParam(), {.device_memory = 24 * kBytes, .reuse = false});
  const auto small = runtime->CreateTenant({.held_bytes = kBytes / 2});
  const auto other = runtime->CreateTenant({});
  const Matrix weights = Uniformly(8 * kSide, kSide, 1);
  EXPECT_OK(small->Submit(Sum(weights)).Get(kPatience));
  for (int i = 0; i < 10; ++i) EXPECT_OK(other->Submit(Sum(weights + i)).Get(kPatience));
  ASSERT_OK(small->Close().Get(kPatience));
  EXPECT_OK(other->Submit(Max(weights)).Get(kPatience));
  EXPECT_EQ(runtime->stats().uploaded_bytes, 8 * kBytes);
}

TEST(CheckedAdmissionTest, ASmallRequestWaitsForOnlyAFewStepsOfAWideOne) {
  for (const bool has_tenants : {true, false}) {
    const TestRuntime runtime(TestDevice::kChecked);
    runtime.checker().ModelTimes(std::chrono::microseconds(500));
    const auto first = runtime->CreateTenant({});
    const auto second = runtime->CreateTenant({});
    const Matrix x = Uniformly(4, 4, 1);
    std::vector<Matrix> sorts(2000);
    for (size_t i = 0; i < sorts.size(); ++i)
      sorts[i] = Sort(Uniformly(4, 4, static_cast<double>(i)), Axis::kEachRow);
    std::stop_source stop;
    const SubmitOptions options = {.stop = stop.get_token(), .label = "wide"};
    const auto wide = has_tenants ? first->Submit(sorts, options) : runtime->Submit(sorts, options);
    const Matrix tiny = Solve(x + Eye(4), x);
    EXPECT_OK((has_tenants ? second->Submit(tiny) : runtime->Submit(tiny)).Get(kPatience));
    EXPECT_LT(runtime->stats().labels["wide"].steps, 1000);
    stop.request_stop();
  }
}

TEST(CheckedAdmissionTest, TenantsWithEqualWorkAdvanceTogether) {
  const TestRuntime runtime(TestDevice::kChecked, {.replay = false, .compute_streams = 1});
  runtime.checker().Stall("compute0");
  std::vector<std::unique_ptr<Tenant>> tenants;
  std::vector<Future<HostMatrix>> ends;
  std::vector<int> order;  // The one stream writes it.
  for (int tenant = 0; tenant < 2; ++tenant) {
    tenants.push_back(runtime->CreateTenant({}));
    const Task note({}, [&order, tenant](const TaskContext&) {
      order.push_back(tenant);
      return absl::OkStatus();
    });
    for (int i = 0; i < 200; ++i) ends.push_back(tenants.back()->Submit(note.Apply({}, {0, 0})));
  }
  runtime->stats();  // The actor has them all.
  runtime.checker().Resume("compute0");
  ASSERT_OK(WhenAll(std::move(ends)).Get(kPatience));
  // The first 64 were launched before the second tenant came.
  EXPECT_GT(std::count(order.begin(), order.begin() + 200, 1), 40);
}

TEST(CheckedAdmissionTest, AShortRequestPassesLaunchedWorkAndAStepThatWaitsForMemory) {
  const TestRuntime runtime(TestDevice::kChecked,
                            {.device_memory = 65 << 20, .compute_streams = 1});
  const auto large = [&](uint64_t seed) {
    return runtime->Materialize(RandomUniform(2048, 1024, {.seed = seed}));
  };
  std::vector<Matrix> held = {large(1), large(2), large(3)};
  for (const Matrix& x : held) ASSERT_OK(runtime->Ready(x).Get(kPatience));
  for (const char* stream : {"compute0", "evict"}) {
    runtime.checker().Stall(stream);
    held.push_back(large(held.size() + 1));
    runtime.checker().AwaitStalled(stream);
    EXPECT_EQ(runtime.Scalar(Max(Uniformly(3, 3, 1) + 1)), 2);
    runtime.checker().Resume(stream);
    EXPECT_OK(runtime->Ready(held.back()).Get(kPatience));
  }
}

}  // namespace
}  // namespace weir::squares
