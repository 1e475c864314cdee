// Tenants: their caches, their quotas, and closing them.

#include <thread>

#include "tests/runtime/squares.h"
#include "tests/serving/holdups.h"

namespace weir::squares {
namespace {

using absl::StatusCode;

std::vector<double> CellsVia(Tenant& tenant, const Matrix& matrix) {
  const absl::StatusOr<HostMatrix> result = tenant.Submit(matrix).Get(kPatience);
  EXPECT_OK(result);
  return result.ok() ? CellsOf(*result) : std::vector<double>();
}

class TenantTest : public RuntimeTest {};
WEIR_ON_EVERY_DEVICE(TenantTest);

TEST_P(TenantTest, ATenantFindsOnlyItsOwnResults) {
  const Counted counted;
  const auto a = runtime()->CreateTenant({.name = "same"});
  const auto b = runtime()->CreateTenant({.name = "same"});
  const auto request = [&] {
    return counted(FromHost(HostOf(1, 1, {5}), {.key_by_content = true}));
  };
  for (int round = 0; round < 2; ++round) {
    EXPECT_THAT(CellsVia(*a, request()), testing::ElementsAre(0));
    EXPECT_THAT(CellsVia(*b, request()), testing::ElementsAre(0));
    EXPECT_EQ(Scalar(request()), 0);
    EXPECT_EQ(counted.calls(), 3);
  }
  EXPECT_EQ(runtime()->stats().labels["same"].steps, 2);
}

TEST_P(TenantTest, HoldingPastTheQuotaIsRefusedUntilSomethingGoes) {
  const auto tenant = runtime()->CreateTenant(
      {.name = "acme", .held_bytes = 2 * kBytes, .when_full = WhenFull::kWait});
  Matrix first = tenant->Materialize(Fill(kSide, kSide, 1));
  const Matrix second = tenant->Materialize(Fill(kSide, kSide, 2));
  const auto is_over = [](const auto& result) {
    return Fails(result, StatusCode::kResourceExhausted, "tenant acme would need");
  };
  EXPECT_TRUE(is_over(runtime()->Ready(tenant->Materialize(Fill(1, 1, 3))).Get(kPatience)));
  EXPECT_TRUE(is_over(tenant->Submit(Counted({.name = "Once"})(second)).Get(kPatience)));
  EXPECT_TRUE(is_over(tenant->Submit(Fill(3 * kSide, kSide, 3)).Get(kPatience)));
  EXPECT_TRUE(Near(CellsVia(*tenant, first + second), All(3)));
  first = {};
  EXPECT_TRUE(Near(CellsVia(*tenant, tenant->Materialize(second * 2)), All(4)));
}

TEST_P(TenantTest, AValueIsChargedOnceAndALoopStaysWithinTheQuota) {
  const auto tenant = runtime()->CreateTenant({.held_bytes = 3 * kBytes / 2, .cached_bytes = 0});
  {
    const Barrier barrier;
    const Matrix zero = runtime()->Materialize(barrier.zero());
    const Matrix once = Counted({.name = "Once"})(Fill(kSide, kSide, 1) + zero);
    std::stop_source stop;
    Future<HostMatrix> cancelled = tenant->Submit(once, {.stop = stop.get_token()});
    stop.request_stop();
    barrier.Open();
    EXPECT_EQ(Scalar(zero), 0);
    const Matrix held = tenant->Materialize(once);
    EXPECT_OK(runtime()->Ready(tenant->Materialize(held)).Get(kPatience));
  }
  std::vector<Matrix> iterates = {Fill(kSide, kSide, 0)};
  for (int turn = 1; turn <= 6; ++turn) {
    Matrix x = iterates.back();
    for (int i = 0; i < 30; ++i) x = x + 1;
    EXPECT_TRUE(Near(CellsVia(*tenant, iterates.emplace_back(x)), All(30 * turn)));
  }
  ASSERT_OK(runtime()->TrimCache().Get(kPatience));
  EXPECT_LE(runtime()->stats().device_bytes, 2 * kBytes);  // The last that was kept went past it.
}

TEST_P(TenantTest, EachTenantPaysForExactlyTheValuesThatItHolds) {
  const TenantOptions options = {.held_bytes = kBytes + 256, .when_full = WhenFull::kWait};
  const auto a = runtime()->CreateTenant(options);
  const auto b = runtime()->CreateTenant(options);
  const Task pair({}, [](const TaskContext& context) {
    for (const View& output : context.outputs) SetBytes(context, output, 0);
    return absl::OkStatus();
  });
  const Matrix small = a->Materialize(pair.ApplyMany({}, {{1, 1}, {kSide, kSide}})[0]);
  const Matrix input = Square(1);
  std::vector<Matrix> held;
  for (Tenant* tenant : {a.get(), b.get(), a.get()}) {
    EXPECT_OK(runtime()->Ready(held.emplace_back(tenant->Materialize(input))).Get(kPatience));
  }
}

TEST_P(TenantTest, ClosingReachesACallThatWaitsForRoom) {
  const TestRuntime runtime(GetParam(), {.queue = {.requests = 1}});
  const Barrier barrier;
  Future<HostMatrix> filling = runtime->Submit(barrier.zero());
  const auto tenant = runtime->CreateTenant({});
  const std::jthread caller([&] {
    EXPECT_TRUE(Fails(tenant->Submit(Fill(1, 1, 1)).Get(), StatusCode::kCancelled, "was closed"));
  });
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  EXPECT_OK(tenant->Close().Get(kPatience));
}

TEST_P(TenantTest, ClosingOneDoesNotFailARequestThatOnlyHasTheSameKey) {
  const auto leaving = runtime()->CreateTenant({});
  const Barrier barrier;
  const Matrix x = Uniformly(1, 1, 1) * 2;
  const Matrix held = leaving->Materialize(x);
  ASSERT_OK(runtime()->Ready(held).Get(kPatience));
  const Matrix derived = runtime()->Materialize(runtime()->Materialize(held) + barrier.zero());
  Future<HostMatrix> borrowing = runtime()->Submit(derived * 1);
  Future<HostMatrix> independent = runtime()->Submit((x + barrier.zero()) * 1);
  ASSERT_OK(leaving->Close().Get(kPatience));
  barrier.Open();
  EXPECT_OK(borrowing.Get(kPatience));
  EXPECT_EQ(independent.Get(kPatience)->at(0, 0), 2);
}

TEST_P(TenantTest, AFloodEvictsNothingOfAnothersBeyondItsQuota) {
  for (const bool has_quota : {true, false}) {
    const TestRuntime runtime(GetParam(), {.device_memory = 24 * kBytes});
    const auto quiet = runtime->CreateTenant({});
    const auto noisy = runtime->CreateTenant(
        has_quota ? TenantOptions{.held_bytes = 4 * kBytes, .cached_bytes = 2 * kBytes}
                  : TenantOptions{});
    const Counted counted;
    std::vector<Matrix> held;
    for (int i = 0; i < 4; ++i) {
      held.push_back(quiet->Materialize(Fill(kSide, kSide, i)));
      EXPECT_TRUE(Near(CellsVia(*quiet, counted(held[i])), All(0)));
    }
    const Counted flood({.name = "Flood", .pure = true});
    std::vector<Matrix> kept;
    for (int i = 0; i < 60; ++i) {
      EXPECT_TRUE(Near(CellsVia(*noisy, flood(kept.emplace_back(Square(i)))), All(0)));
      if (i % 2 == 1)
        runtime->Ready(kept.emplace_back(noisy->Materialize(Fill(kSide, kSide, i))))
            .Get(kPatience)
            .IgnoreError();
    }
    const int64_t hits = runtime->stats().hits_on_device;
    int resident = 0;
    for (const Matrix& matrix : held) resident += runtime->Locate(matrix).Get()->on_device ? 1 : 0;
    for (const Matrix& matrix : held) EXPECT_TRUE(Near(CellsVia(*quiet, counted(matrix)), All(0)));
    EXPECT_EQ(resident == 4, has_quota);
    EXPECT_EQ(runtime->stats().hits_on_device - hits == 4, has_quota);
  }
}

TEST_P(TenantTest, AFullQueueRefusesThatTenantAlone) {
  const Barrier barrier;
  const auto full = runtime()->CreateTenant({.name = "busy", .queued_requests = 1});
  const auto other = runtime()->CreateTenant({.queued_requests = 1});
  Future<HostMatrix> first = full->Submit(barrier.zero());
  EXPECT_TRUE(Fails(full->Submit(Fill(1, 1, 1)).Get(), StatusCode::kResourceExhausted,
                    "queue of tenant busy is full"));
  EXPECT_THAT(CellsVia(*other, Fill(1, 1, 2)), testing::ElementsAre(2));
  barrier.Open();
  EXPECT_OK(first.Get(kPatience));
}

TEST_P(TenantTest, ItsPriorityIsItsRequestsDefault) {
  const TestRuntime runtime(GetParam(), {.queue = {.requests = 1, .when_full = WhenFull::kRefuse}});
  const Barrier barrier;
  const auto tenant = runtime->CreateTenant({.priority = Priority::kLow});
  Future<HostMatrix> first = tenant->Submit(barrier.zero());
  EXPECT_TRUE(
      Fails(tenant->Submit(Fill(1, 1, 1)).Get(), StatusCode::kResourceExhausted, "low priority"));
  EXPECT_OK(tenant->Submit(Fill(1, 1, 1), {.priority = Priority::kNormal}).Get(kPatience));
}

TEST_P(TenantTest, ClosingCancelsItsWorkAndEmptiesEveryTier) {
  const TestRuntime runtime(
      GetParam(),
      {.device_memory = 6 * kBytes, .host_memory = 2 * kBytes, .spill_folder = testing::TempDir()});
  const Barrier barrier;
  const Matrix waited_for = runtime->Materialize(barrier.zero());
  const auto tenant = runtime->CreateTenant({.name = "gone"});
  std::vector<Matrix> held(12);
  for (int i = 0; i < 12; ++i) held[i] = tenant->Materialize(Fill(kSide, kSide, i));
  for (const Matrix& matrix : held) ASSERT_OK(runtime->Ready(matrix).Get(kPatience));
  const Matrix input = Square(1);
  const Counted counted;
  EXPECT_TRUE(Near(CellsVia(*tenant, counted(input)), All(0)));
  Future<HostMatrix> pending = tenant->Submit(counted(waited_for));
  ASSERT_GT(runtime->stats().host_bytes, 0);
  ASSERT_GT(runtime->stats().disk_bytes, 0);

  ASSERT_OK(tenant->Close().Get(kPatience));
  const auto is_closed = [](const auto& result) {
    return Fails(result, StatusCode::kCancelled, "tenant gone was closed");
  };
  EXPECT_TRUE(is_closed(pending.Get(absl::ZeroDuration())));
  EXPECT_TRUE(is_closed(tenant->Submit(Fill(1, 1, 1)).Get()));
  for (const Matrix& matrix : held) EXPECT_TRUE(is_closed(runtime.Get(matrix + 1)));
  const RuntimeStats stats = runtime->stats();
  EXPECT_EQ(stats.device_bytes + stats.host_bytes + stats.disk_bytes,
            256);  // The barrier's output.
  EXPECT_EQ(counted.calls(), 1);
  EXPECT_TRUE(Near(runtime.Cells(input + 1), All(2)));
}

TEST_P(TenantTest, ClosingOneLeavesALoopThatAnotherSharesWhole) {
  const auto leaving = runtime()->CreateTenant({});
  const Barrier barrier;
  Matrix x = Uniformly(1, 1, 0);
  for (int i = 0; i < 40; ++i) x = x + 1;
  EXPECT_THAT(CellsVia(*leaving, x), testing::ElementsAre(40));
  Future<HostMatrix> other = runtime()->Submit(x + barrier.zero());
  ASSERT_OK(leaving->Close().Get(kPatience));
  barrier.Open();
  EXPECT_EQ(other.Get(kPatience)->at(0, 0), 40);
}

TEST_P(TenantTest, ATenantMayOutliveItsRuntime) {
  std::unique_ptr<Runtime> runtime = *Runtime::Create(
      {.device = GetParam() == TestDevice::kCuda ? DeviceKind::kCuda : DeviceKind::kCpu});
  const auto tenant = runtime->CreateTenant({});
  const Matrix held = tenant->Materialize(Fill(2, 2, 1));
  runtime = nullptr;
  EXPECT_TRUE(Fails(tenant->Submit(held).Get(), StatusCode::kCancelled, "shut down"));
}

}  // namespace
}  // namespace weir::squares
