// Where requests go, on checked devices.

#include "device/checked/checker.h"
#include "tests/runtime/squares.h"
#include "tests/serving/holdups.h"

namespace weir {
namespace {

using absl::StatusCode;
using testing::Each;
using testing::ElementsAre;
using namespace squares;  // NOLINT(google-build-using-namespace)

// A product of two squares counts as milliseconds of work on these.
constexpr Rates kSlow = {.compute = 1e7};

std::vector<int64_t> Products(const TestRuntime& runtime) {
  std::vector<int64_t> counts;
  for (RuntimeStats& stats : runtime->device_stats())
    counts.push_back(stats.operators["MatMul"].steps);
  return counts;
}

// Nothing on the devices runs while one lives, so no request ends before the last is placed.
class Pause {
 public:
  explicit Pause(const TestRuntime& runtime) : runtime_(runtime) { Apply(&Checker::Stall); }
  ~Pause() { Apply(&Checker::Resume); }

 private:
  void Apply(void (Checker::*change)(const std::string&)) const {
    for (int device = 0; device < std::ssize(runtime_->devices()); ++device) {
      for (const char* stream : {"compute0", "compute1", "compute2", "compute3"})
        (runtime_.checker(device).*change)(stream);
    }
  }

  const TestRuntime& runtime_;
};

// The modelled time of the busiest device, for requests of three sizes that share their weights.
double BusiestSeconds(int devices) {
  const TestRuntime runtime(TestDevice::kChecked, {.logical_devices = devices, .replay = false}, 1,
                            {.compute = 1e8, .host = 1e8});
  for (int i = 0; i < devices; ++i) runtime.checker(i).ModelTimes(std::chrono::microseconds(500));
  const Matrix weights = Held(runtime, 1.0 / kSide);
  std::vector<Future<HostMatrix>> results;
  {
    const Pause pause(runtime);
    for (int i = 0; i < 200; ++i) {
      Matrix x = Square(i);
      for (int layer = 0; layer <= i % 3; ++layer) x = MatMul(x, weights);
      results.push_back(runtime->Submit(x));
    }
  }
  for (int i = 0; i < 200; ++i)
    EXPECT_TRUE(Near(CellsOf(results[i].Get(kPatience).value()), All(i), 1e-12));
  Clock::duration busiest{};
  for (int i = 0; i < devices; ++i) busiest = std::max(busiest, runtime.checker(i).modelled_time());
  return Seconds(busiest);
}

TEST(PlacementTest, IndependentRequestsScaleOverFourDevices) {
  EXPECT_GE(BusiestSeconds(1) / BusiestSeconds(4), 3.6);
}

TEST(PlacementTest, ARequestFollowsItsCachedData) {
  const TestRuntime runtime(TestDevice::kChecked, {.logical_devices = 4, .replay = false});
  for (int i = 0; i < 4; ++i) runtime.checker(i).ModelTimes(std::chrono::microseconds(100));
  std::vector<Matrix> products;
  for (int i = 0; i < 4; ++i) {
    products.push_back(MatMul(Square(i), Square(1)));
    ASSERT_OK(runtime->Submit(products[i], {.device = 3 - i}).Get(kPatience));
  }
  for (int i = 0; i < 4; ++i) {
    for (int again = 0; again <= i; ++again)
      EXPECT_EQ(runtime.Cells(MatMul(products[i], Square(1))), All(i * kSide * kSide));
  }
  EXPECT_THAT(Products(runtime), ElementsAre(5, 4, 3, 2));
  EXPECT_EQ(runtime->stats().fetched_bytes, 0);
}

TEST(PlacementTest, ALoopThatRunsAheadStaysWithItsState) {
  const TestRuntime runtime(TestDevice::kChecked, {.logical_devices = 2}, 1, kSlow);
  const Matrix weights = Square(1.0 / kSide);
  Matrix x = Square(3);
  {
    const Pause pause(runtime);
    for (int i = 0; i < 30; ++i) x = runtime->Materialize(MatMul(x, weights));
  }
  EXPECT_TRUE(Near(runtime.Cells(x), All(3), 1e-12));
  EXPECT_THAT(Products(runtime), ElementsAre(30, 0));
}

TEST(PlacementTest, WeightsAreCopiedOnceQueueingForThemHasCostAsMuch) {
  // A copy counts as far longer than any queue here.
  const TestRuntime runtime(TestDevice::kChecked, {.logical_devices = 2, .replay = false}, 1,
                            {.compute = 1e7, .peer = 1e5});
  const Matrix weights = Held(runtime, 1);
  const auto pair = [&] {
    const Pause pause(runtime);
    return std::array{runtime->Submit(MatMul(Square(1), weights)),
                      runtime->Submit(MatMul(Square(2), weights))};
  };
  int pairs = 0;
  for (; pairs < 5000 && Products(runtime)[1] == 0; ++pairs) {
    for (Future<HostMatrix>& result : pair()) ASSERT_OK(result.Get(kPatience));
  }
  EXPECT_THAT(pairs, testing::AllOf(testing::Gt(1), testing::Lt(5000)));
}

TEST(PlacementTest, ARequestAvoidsADeviceThatItsStepDoesNotFit) {
  const TestRuntime runtime(TestDevice::kChecked,
                            {.logical_devices = 2, .device_budgets = {2 * kBytes, 64 * kBytes}});
  EXPECT_EQ(runtime.Cells(Solve(Eye(kSide) * 2, Square(6))), All(3));
  EXPECT_EQ(runtime->device_stats()[0].steps, 0);
}

TEST(PlacementTest, ARequestAvoidsADeviceThatIsLeasedUnlessForItsOwnData) {
  const TestRuntime runtime(TestDevice::kChecked,
                            {.logical_devices = 2, .device_memory = 8 * kBytes});
  const Matrix large = Uniformly(6 * kSide, kSide, 1);
  const absl::StatusOr<DeviceLease> pin = runtime->Pin({large}).Get(kPatience);
  ASSERT_OK(pin);
  EXPECT_THAT(Products(runtime), Each(0));
  EXPECT_EQ(runtime.Cells(MatMul(Square(1), Square(1))), All(kSide));
  EXPECT_THAT(runtime.Cells(MatMul(large, Uniformly(kSide, 1, 1))), Each(kSide));
  EXPECT_THAT(Products(runtime), Each(1));
}

TEST(PlacementTest, ACachedResultThatHasLeftItsDeviceIsComputedAgain) {
  const TestRuntime runtime(TestDevice::kChecked, {.logical_devices = 2}, 1, kSlow);
  const Matrix product = MatMul(Square(1), Square(1));
  const Matrix held = runtime->Materialize(product, {.device = 0});
  ASSERT_OK(runtime->Ready(held).Get(kPatience));
  ASSERT_OK(runtime->Evict(held).Get(kPatience));
  ASSERT_OK(runtime->Submit(product + 1, {.device = 1}).Get(kPatience));
  EXPECT_THAT(Products(runtime), Each(1));
}

TEST(PlacementTest, IndependentBranchesGoToDifferentDevices) {
  const TestRuntime runtime(TestDevice::kChecked, {.logical_devices = 4, .batching = false}, 1,
                            kSlow);
  const auto branch = [](double value) { return Sum(MatMul(Square(value), Square(1))); };
  constexpr double kCube = kSide * kSide * kSide;
  EXPECT_EQ(runtime.Scalar(branch(1) + branch(2) + branch(3) + branch(4)), 10 * kCube);
  EXPECT_THAT(Products(runtime), Each(1));

  // Results of one call, of which one fails by itself.
  std::vector<Future<HostMatrix>> results =
      runtime->Submit({branch(1), Sum(Solve(Square(0), Square(1))), branch(3)});
  EXPECT_EQ(results[0].Get(kPatience).value().at(0, 0), kCube);
  EXPECT_TRUE(Fails(results[1].Get(kPatience), StatusCode::kInvalidArgument, "singular"));
  EXPECT_EQ(results[2].Get(kPatience).value().at(0, 0), 3 * kCube);
  EXPECT_THAT(Products(runtime), Each(testing::Le(2)));
}

TEST(PlacementTest, BranchesThatShareWorkOrArePinnedStayTogether) {
  const TestRuntime runtime(TestDevice::kChecked, {.logical_devices = 2, .batching = false}, 1,
                            kSlow);
  const Matrix shared = MatMul(Square(1), Square(1));
  ASSERT_OK(runtime.Get(Sum(MatMul(shared, Square(1))) + Sum(MatMul(shared, Square(2)))));
  ASSERT_OK(runtime
                ->Submit(Sum(MatMul(Square(1), Square(1))) + Sum(MatMul(Square(2), Square(1))),
                         {.device = 0})
                .Get(kPatience));
  EXPECT_THAT(Products(runtime), ElementsAre(5, 0));
}

TEST(PlacementTest, CancellingARequestSkipsItsBranchesOnOtherDevices) {
  const TestRuntime runtime(TestDevice::kChecked, {.logical_devices = 2}, 1, kSlow);
  std::array<Promise<Matrix>, 2> promises;
  std::vector<Matrix> branches;
  for (int device : {0, 1}) {
    Future<Matrix> later;
    std::tie(promises[device], later) = Promise<Matrix>::Create();
    branches.push_back(Sum(
        MatMul(runtime->Defer({kSide, kSide}, std::move(later), {.device = device}), Square(1))));
  }
  std::stop_source stop;
  Future<HostMatrix> result =
      runtime->Submit(branches[0] + branches[1], {.stop = stop.get_token()});
  const auto in_flight = [&](int device) {
    return std::ranges::count(runtime->ListCache().Get(kPatience).value(), device,
                              &CacheEntry::device);
  };
  EXPECT_GT(in_flight(1), 0);
  stop.request_stop();
  EXPECT_TRUE(Fails(result.Get(kPatience), StatusCode::kCancelled, ""));
  EXPECT_TRUE(Eventually([&] { return in_flight(0) + in_flight(1) == 0; }));
  for (Promise<Matrix>& promise : promises) promise.Set(Square(1));
  runtime->Shutdown(kPatience);
  EXPECT_THAT(Products(runtime), Each(0));
}

TEST(PlacementTest, LosingADeviceFailsOnlyWhatItAloneHeld) {
  const TestRuntime runtime(TestDevice::kChecked, {.logical_devices = 2});
  const Matrix only_there = Held(runtime, 1);
  const Matrix copied = Held(runtime, 2);
  const Matrix input = runtime->Materialize(Square(3), {.device = 0});
  const Matrix cached = MatMul(Square(1), Square(1));
  ASSERT_OK(runtime->Submit({cached, input}, {.device = 0})[0].Get(kPatience));
  ASSERT_OK(runtime->Ready(input).Get(kPatience));
  ASSERT_OK(runtime->Submit(copied + 1, {.device = 1}).Get(kPatience));

  runtime.checker(0).LoseDevice();
  EXPECT_TRUE(Fails(runtime->Submit(Square(1) + 1, {.device = 0}).Get(kPatience),
                    StatusCode::kInternal, "lost"));
  EXPECT_FALSE(runtime->devices()[0].health.ok());
  EXPECT_OK(runtime->devices()[1].health);
  EXPECT_TRUE(Fails(runtime.Get(only_there + 1), StatusCode::kInternal, "lost"));
  EXPECT_EQ(runtime.Cells(copied + 2), All(4));
  EXPECT_EQ(runtime.Cells(input + 1), All(4));
  EXPECT_EQ(runtime.Cells(cached), All(kSide));
  EXPECT_EQ(runtime.Cells(Square(5) + 1), All(6));
}

}  // namespace
}  // namespace weir
