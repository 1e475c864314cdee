// Values that one device has and another needs, and values that come from a future.

#include <thread>

#include "absl/time/clock.h"
#include "tests/runtime/squares.h"
#include "tests/serving/holdups.h"

namespace weir {
namespace {

using absl::StatusCode;
using namespace squares;  // NOLINT(google-build-using-namespace)

class CrossingTest : public RuntimeTest {
 protected:
  static std::vector<double> On(const TestRuntime& runtime, int device, const Matrix& matrix) {
    const absl::StatusOr<HostMatrix> cells =
        runtime->Submit(matrix, {.device = device}).Get(kPatience);
    EXPECT_OK(cells);
    return cells.ok() ? CellsOf(*cells) : std::vector<double>();
  }
};
WEIR_ON_EVERY_DEVICE(CrossingTest);

TEST_P(CrossingTest, LogicalDevicesHaveBudgetsOfTheirOwn) {
  const TestRuntime runtime(GetParam(),
                            {.logical_devices = 2, .device_budgets = {1 << 20, 2 << 20}});
  ASSERT_EQ(runtime->devices().size(), 2);
  EXPECT_EQ(runtime->devices()[0].budget_bytes, 1 << 20);
  EXPECT_EQ(runtime->devices()[1].budget_bytes, 2 << 20);
  EXPECT_TRUE(Fails(Runtime::Create({.logical_devices = 0}), StatusCode::kInvalidArgument,
                    "logical_devices"));
  EXPECT_TRUE(Fails(Runtime::Create({.device = DeviceKind::kCpu, .device_budgets = {1, 2}}),
                    StatusCode::kInvalidArgument, "there are 1 devices"));
}

TEST_P(CrossingTest, AHeldValueIsCopiedOnceAndTheCopyGoesWithIt) {
  for (const bool peer_copies : {true, false}) {
    const TestRuntime runtime(GetParam(),
                              {.logical_devices = 2, .peer_copies = peer_copies, .reuse = false});
    Matrix held = Held(runtime, 3);
    std::vector<std::jthread> clients(8);
    for (int i = 0; i < 8; ++i)
      clients[i] = std::jthread([&, i] { EXPECT_EQ(On(runtime, 1, held + i), All(3 + i)); });
    clients.clear();
    const RuntimeStats second = runtime->device_stats()[1];
    EXPECT_EQ(second.fetched_bytes, kBytes);
    EXPECT_EQ(second.peer_bytes, peer_copies ? kBytes : 0);
    EXPECT_TRUE(runtime->Locate(held, {.device = 1}).Get(kPatience)->on_device);
    held = {};
    EXPECT_TRUE(Eventually([&] { return runtime->stats().device_bytes == 0; }));
  }
}

TEST_P(CrossingTest, EveryKindOfValueCrosses) {
  for (const bool peer_copies : {true, false}) {
    const TestRuntime runtime(GetParam(), {.logical_devices = 2, .peer_copies = peer_copies});
    const auto crossed = [&](const Matrix& matrix) {
      return On(runtime, 0, runtime->Materialize(matrix, {.device = 1}));
    };
    const HostMatrix large = RandomHost(1200, 1000, 1);
    EXPECT_EQ(crossed(FromHost(large) * 1), CellsOf(large));
    EXPECT_EQ(crossed(Square(2)), All(2));
    EXPECT_EQ(crossed(ToSparse(MatrixFrom({{0, 5}, {7, 0}}) * 2)),
              std::vector<double>({0, 10, 14, 0}));
    EXPECT_EQ(crossed(Sequence(3, 4, 1, DType::kInt64)), std::vector<double>({4, 5, 6}));
    EXPECT_THAT(crossed(Fill(0, 3, 1)), testing::IsEmpty());
    const Matrix spilled = Held(runtime, 4);
    ASSERT_OK(runtime->Evict(spilled).Get(kPatience));
    EXPECT_EQ(On(runtime, 1, spilled + 1), All(5));
    const Matrix failed = runtime->Materialize(Solve(Square(0), Square(1)), {.device = 1});
    EXPECT_TRUE(Fails(runtime->Submit(failed + 1, {.device = 0}).Get(kPatience),
                      StatusCode::kInvalidArgument, "singular"));
  }
}

TEST_P(CrossingTest, ATaskThatRunsOnceDoesSoOnOneDevice) {
  const TestRuntime runtime(GetParam(), {.logical_devices = 2});
  const Counted once({.name = "Once"});
  for (int round = 1; round <= 20; ++round) {
    const Matrix zeros = once(Square(1));
    std::jthread other([&] { EXPECT_EQ(On(runtime, 0, zeros + 1), All(1)); });
    EXPECT_EQ(On(runtime, 1, zeros + 2), All(2));
    other.join();
    EXPECT_EQ(once.calls(), round);
  }
}

TEST_P(CrossingTest, ACachedResultIsCopiedOnlyIfThatBeatsComputingIt) {
  const TestRuntime runtime(GetParam(), {.logical_devices = 2});
  const Matrix x = Uniformly(40000, 32, 0.5);
  const Matrix gram = MatMul(Transpose(x), x);
  EXPECT_EQ(On(runtime, 0, gram), std::vector<double>(32 * 32, 10000));
  EXPECT_EQ(On(runtime, 1, gram + 1), std::vector<double>(32 * 32, 10001));
  EXPECT_EQ(runtime.Steps("MatMul"), 1);
  EXPECT_EQ(runtime->device_stats()[1].uploaded_bytes, 0);

  if (GetParam() != TestDevice::kChecked) return;  // Elsewhere a slow launch could be timed.
  const Matrix small = Sum(Uniformly(2, 2, 1));
  for (int device : {0, 1}) EXPECT_THAT(On(runtime, device, small), testing::ElementsAre(4));
  EXPECT_EQ(runtime.Steps("Sum"), 2);
}

TEST_P(CrossingTest, AVariablesWriteIsSeenOnEveryDevice) {
  const TestRuntime runtime(GetParam(), {.logical_devices = 3});
  const Variable variable(Square(OfBytes(0x30)));
  for (uint8_t byte = 0x31; byte < 0x3a; ++byte) {
    absl::StatusOr<DeviceLease> lease =
        runtime->AcquireDeviceModify(variable, {.device = byte / 2 % 3}).Get(kPatience);
    ASSERT_OK(lease);
    EXPECT_EQ(CellsOf(ReadCells(lease->stream(), lease->modifies()[0])), All(OfBytes(byte - 1)));
    SetBytes(lease->stream(), lease->modifies()[0], byte);
    ASSERT_OK(std::move(*lease).Commit().Get(kPatience));
    for (int device = 0; device < 3; ++device)
      EXPECT_EQ(On(runtime, device, variable.Snapshot() * 1), All(OfBytes(byte)));
  }
}

TEST_P(CrossingTest, AWriteOnAnotherDeviceLeavesItsCopyOfTheOldVersion) {
  const TestRuntime runtime(GetParam(), {.logical_devices = 2});
  const Variable variable(Square(0));
  const auto write = [&](int device, uint8_t byte) {
    absl::StatusOr<DeviceLease> lease =
        runtime->AcquireDeviceModify(variable, {.device = device}).Get(kPatience);
    ASSERT_OK(lease);
    SetBytes(lease->stream(), lease->modifies()[0], byte);
    ASSERT_OK(std::move(*lease).Commit().Get(kPatience));
  };
  write(0, 0x31);
  const Matrix old = runtime->Materialize(variable.Snapshot(), {.device = 1});
  ASSERT_OK(runtime->Ready(old).Get(kPatience));
  ASSERT_TRUE(Eventually(
      [&] { return !runtime->Locate(variable.Snapshot(), {.device = 0}).Get(kPatience)->in_use; }));
  write(1, 0x32);
  EXPECT_EQ(On(runtime, 1, old), All(OfBytes(0x31)));
}

TEST_P(CrossingTest, ATenantClosesWithoutWaitingForACopyThatOthersNeed) {
  const TestRuntime runtime(GetParam(), {.logical_devices = 2});
  auto [promise, future] = Promise<Matrix>::Create();
  const Matrix later = runtime->Defer({kSide, kSide}, std::move(future), {.device = 0});
  const std::unique_ptr<Tenant> refused = runtime->CreateTenant({.held_bytes = 256});
  EXPECT_TRUE(Fails(refused->Submit(later + 3, {.device = 1}).Get(kPatience),
                    StatusCode::kResourceExhausted, "quota"));
  EXPECT_OK(refused->Close().Get(kPatience));
  const std::unique_ptr<Tenant> tenant = runtime->CreateTenant({});
  const Future<HostMatrix> cancelled = tenant->Submit(later + 1, {.device = 1});
  Future<HostMatrix> wanted = runtime->Submit(later + 2, {.device = 1});
  EXPECT_OK(tenant->Close().Get(kPatience));
  promise.Set(Square(1));
  EXPECT_EQ(CellsOf(wanted.Get(kPatience).value()), All(3));
}

TEST_P(CrossingTest, ShutdownReleasesATaskThatWaitsForALaterDevice) {
  const TestRuntime runtime(GetParam(), {.logical_devices = 2});
  auto [promise, future] = Promise<Matrix>::Create();
  Future<HostMatrix> never =
      runtime->Submit(runtime->Defer({1, 1}, std::move(future), {.device = 1}), {.device = 1});
  const Flag entered(TestDevice::kCpu);
  const Task waiter({.blocking = true}, [&](const TaskContext&) {
    entered.Raise();
    return never.Get(kPatience).status();
  });
  Future<HostMatrix> result = runtime->Submit(waiter.Apply({}, {1, 1}), {.device = 0});
  ASSERT_TRUE(entered.Await());
  runtime->Shutdown();
  EXPECT_TRUE(Fails(result.Get(kPatience), StatusCode::kCancelled, "shut down"));
}

TEST_P(CrossingTest, OneThreadsUnfinishedLoopDoesNotHoldUpAnothers) {
  auto [promise, future] = Promise<Matrix>::Create();
  Matrix x = runtime()->Defer({1, 1}, std::move(future));
  for (int i = 0; i < 64; ++i) x = runtime()->Materialize(x + 1);
  std::jthread([&] {
    Matrix y = Fill(1, 1, 0);
    for (int i = 0; i < 5; ++i)
      y = runtime()->Materialize(y + 1, {.deadline = absl::Now() + kPatience});
    promise.Set(y);
  }).join();
  EXPECT_EQ(Scalar(x), 69);
}

TEST_P(CrossingTest, FullDevicesThatNeedEachOthersValuesBothFinish) {
  const TestRuntime runtime(GetParam(),
                            {.logical_devices = 2, .device_memory = 2 * kBytes, .reuse = false});
  std::vector<Matrix> held(40);
  for (int i = 0; i < 40; ++i)
    held[i] = runtime->Materialize(Fill(kSide, kSide, i), {.device = i % 2});
  std::vector<Future<HostMatrix>> results(40);
  for (int i = 0; i < 40; ++i) results[i] = runtime->Submit(held[i] + 1, {.device = 1 - i % 2});
  for (int i = 0; i < 40; ++i) {
    const absl::StatusOr<HostMatrix> cells = results[i].Get(kPatience);
    ASSERT_OK(cells);
    EXPECT_EQ(CellsOf(*cells), All(i + 1));
  }
}

TEST_P(CrossingTest, ALoopThatChangesDeviceTakesLinearTime) {
  const TestRuntime runtime(GetParam(), {.logical_devices = 2, .reuse = false});
  const Counted step;
  Matrix x = Square(0);
  for (int i = 0; i < 200; ++i) EXPECT_EQ(On(runtime, i / 3 % 2, x = step(x)), All(0));
  EXPECT_LT(step.calls(), 200 * 8);
}

TEST_P(CrossingTest, CancellingOneRequestLeavesACopyThatAnotherShares) {
  const TestRuntime runtime(GetParam(), {.logical_devices = 2});
  const Barrier barrier;
  const Matrix held = runtime->Materialize(Square(2) + barrier.zero(), {.device = 0});
  std::stop_source stop;
  Future<HostMatrix> first = runtime->Submit(held + 1, {.device = 1, .stop = stop.get_token()});
  Future<HostMatrix> second = runtime->Submit(held + 2, {.device = 1});
  stop.request_stop();
  EXPECT_TRUE(Fails(first.Get(kPatience), StatusCode::kCancelled, ""));
  barrier.Open();
  const absl::StatusOr<HostMatrix> cells = second.Get(kPatience);
  ASSERT_OK(cells);
  EXPECT_EQ(CellsOf(*cells), All(4));
  EXPECT_EQ(runtime->stats().cancelled, 1);
}

TEST_P(CrossingTest, ClosingATenantPurgesItsCopiesToo) {
  const TestRuntime runtime(GetParam(), {.logical_devices = 2});
  const std::unique_ptr<Tenant> tenant = runtime->CreateTenant({});
  const Matrix held = tenant->Materialize(Fill(kSide, kSide, 1), {.device = 0});
  ASSERT_OK(tenant->Submit(held + 1, {.device = 1}).Get(kPatience));
  EXPECT_EQ(On(runtime, 1, held + 2), All(3));
  ASSERT_OK(tenant->Close().Get(kPatience));
  EXPECT_TRUE(Eventually([&] { return runtime->stats().device_bytes == 0; }));
  EXPECT_TRUE(Fails(runtime->Submit(held + 3, {.device = 1}).Get(kPatience), StatusCode::kCancelled,
                    "closed"));
}

TEST_P(CrossingTest, ADeferredMatrixGetsItsValueOrItsErrorLater) {
  const Shape shape = {kSide, kSide};
  const std::vector<std::pair<Result<Matrix>, std::string>> cases = {
      {Square(2), ""},
      {Square(1) * 2, ""},
      {absl::UnknownError("no reply"), "no reply"},
      {Fill(1, 1, 0), "was to be"},
      {Solve(Square(0), Square(1)), "singular"}};
  for (const auto& [value, error] : cases) {
    auto [promise, future] = Promise<Matrix>::Create();
    Future<HostMatrix> result = runtime()->Submit(runtime()->Defer(shape, std::move(future)) + 1);
    EXPECT_EQ(Scalar(Sum(Square(1))), kSide * kSide);
    EXPECT_FALSE(result.IsReady());
    promise.Set(value);
    const absl::StatusOr<HostMatrix> cells = result.Get(kPatience);
    ASSERT_EQ(cells.ok(), error.empty()) << cells.status();
    EXPECT_THAT(cells.status().message(), testing::HasSubstr(error));
    EXPECT_TRUE(!cells.ok() || CellsOf(*cells) == All(3));
  }
}

TEST_P(CrossingTest, ShutdownEndsWhatWaitsForAFutureOnAnotherDevice) {
  auto [promise, future] = Promise<Matrix>::Create();
  {
    const TestRuntime runtime(GetParam(), {.logical_devices = 2});
    Future<HostMatrix> result = runtime->Submit(
        runtime->Defer({1, 1}, std::move(future), {.device = 1}) + 1, {.device = 0});
    runtime->Shutdown();
    EXPECT_TRUE(Fails(result.Get(kPatience), StatusCode::kCancelled, "shut down"));
  }
  promise.Set(Fill(1, 1, 0));
}

}  // namespace
}  // namespace weir
