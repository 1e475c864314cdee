// Budgets, eviction and recycling.

#include "device/checked/checker.h"
#include "tests/runtime/squares.h"
#include "tests/support/tasks.h"

namespace weir::squares {
namespace {

using absl::StatusCode;

class MemoryTest : public RuntimeTest {};
WEIR_ON_EVERY_DEVICE(MemoryTest);

TEST_P(MemoryTest, AStepLargerThanTheBudgetFailsAloneAndSaysWhy) {
  const TestRuntime runtime(GetParam(), {.device_memory = kBytes * 5 / 2});
  const Matrix a = Square(1);
  EXPECT_TRUE(Fails(runtime.Get(MatMul(Transpose(a), Transpose(Square(2)))),
                    StatusCode::kResourceExhausted, "MatMul: needs "));
  EXPECT_TRUE(Fails(runtime.Get(Diag(Fill(128, 1, 1))), StatusCode::kResourceExhausted,
                    "Diag: needs 132096 bytes at once, and the device budget is 81920"));
  EXPECT_TRUE(Near(runtime.Cells(a + 1), All(2)));
}

TEST_P(MemoryTest, StepsThatExactlyFitTheBudgetAllFinish) {
  const TestRuntime runtime(GetParam(), {.device_memory = kBytes * 3});
  std::vector<Future<HostMatrix>> futures;
  futures.reserve(100);
  for (int i = 0; i < 100; ++i) {
    futures.push_back(
        runtime->Submit(i % 2 == 0 ? Square(i) + Square(1) : MatMul(Square(i), Square(1))));
  }
  for (int i = 0; i < 100; ++i) {
    const absl::StatusOr<HostMatrix> result = futures[i].Get(kPatience);
    ASSERT_OK(result);
    EXPECT_TRUE(Near(CellsOf(*result), All(i % 2 == 0 ? i + 1 : i * kSide)));
  }
  EXPECT_EQ(runtime->stats().peak_device_bytes, kBytes * 3);
}

TEST_P(MemoryTest, HeldValuesAreSpilledAndComeBack) {
  const TestRuntime runtime(GetParam(), {.device_memory = kBytes * 3});
  std::vector<Matrix> held;
  held.reserve(10);
  for (int i = 0; i < 10; ++i) held.push_back(Held(runtime, i));
  EXPECT_GE(runtime->stats().spilled_bytes, kBytes * 7);
  for (int i = 0; i < 10; ++i) EXPECT_TRUE(Near(runtime.Cells(held[i] + 1), All(i + 1)));
  held.clear();
  EXPECT_TRUE(Eventually([&] { return runtime->stats().host_bytes == 0; }));
}

TEST_P(MemoryTest, EvictingAnInputCopiesNothing) {
  const TestRuntime runtime(GetParam(), {.device_memory = kBytes * 5 / 2, .reuse = false});
  const std::vector<Matrix> inputs = {Square(0), Square(1), Square(2)};
  for (int i = 0; i < 6; ++i) {
    EXPECT_EQ(runtime.Scalar(Sum(inputs[i % 3] + i)), (i % 3 + i) * kSide * kSide);
  }
  EXPECT_GT(runtime->stats().evictions, 0);
  EXPECT_EQ(runtime->stats().spilled_bytes, 0);
}

TEST_P(MemoryTest, AFullHostCacheFailsTheNewcomerAndLosesNothing) {
  const TestRuntime runtime(GetParam(), {.device_memory = kBytes * 2, .host_memory = kBytes});
  std::vector<Matrix> held = {Held(runtime, 0), Held(runtime, 1), Held(runtime, 2)};
  EXPECT_TRUE(
      Fails(runtime.Get(Fill(kSide, kSide, 3)), StatusCode::kResourceExhausted, "host cache"));
  EXPECT_TRUE(Near(runtime.Cells(held[2]), All(2)));
  held.pop_back();
  EXPECT_TRUE(Near(runtime.Cells(held[0]), All(0)));
  EXPECT_TRUE(Near(runtime.Cells(held[1]), All(1)));
}

TEST_P(MemoryTest, ALoopRecyclesItsBlocks) {
  const TestRuntime runtime(GetParam(), {.reuse = false});
  Matrix x = Square(0);
  for (int i = 0; i < 1000; ++i) x = runtime->Materialize(x + 1);
  EXPECT_TRUE(Near(runtime.Cells(x), All(1000)));
  EXPECT_LT(runtime->stats().allocations, 20);
}

TEST_P(MemoryTest, CachedResultsTakeAtMostHalfTheBudget) {
  const TestRuntime runtime(GetParam(), {.device_memory = kBytes * 10});
  const Matrix x = Square(0);
  for (int i = 0; i < 40; ++i) EXPECT_OK(runtime.Get(x + i % 20));  // Kept at second sight.
  EXPECT_EQ(runtime->stats().cached_bytes, kBytes * 5);
  EXPECT_OK(runtime->TrimCache(0.5).Get(kPatience));
  EXPECT_EQ(runtime->stats().cached_bytes, kBytes * 2);
}

TEST_P(MemoryTest, TheCallerMayOverwriteItsBufferAtOnce) {
  std::vector<double> buffer = All(7);
  Future<HostMatrix> sum =
      runtime()->Submit(Sum(FromHost(HostMatrix::Dense(kSide, kSide, buffer))));
  std::ranges::fill(buffer, 9);
  buffer = {};
  EXPECT_EQ(sum.Get(kPatience)->at(0, 0), 7 * kSide * kSide);
}

TEST_P(MemoryTest, LargeMatricesCrossInManyChunks) {
  const TestRuntime runtime(GetParam(), {.device_memory = 9 << 20});
  const HostMatrix x = RandomHost(1001, 503, 1);
  EXPECT_TRUE(BitEqual(*runtime.Get(FromHost(x) * 1), x));
}

TEST_P(MemoryTest, AnEvictionCopyRunsWhileAKernelDoes) {
  const TestRuntime runtime(GetParam(), {.device_memory = kBytes * 5 / 2});
  // Loading a kernel or pinning memory may wait for the device, so each happens once beforehand.
  const Flag started(GetParam());
  const Flag copied(GetParam());
  const Flag warm(GetParam());
  EXPECT_EQ(runtime.Scalar(warm.RaiseAndAwait(warm)), 1);
  std::vector<Matrix> held = {Held(runtime, 0), Held(runtime, 1), Held(runtime, 2)};
  held.erase(held.begin());
  const size_t before = runtime->stats().spilled_bytes;

  Future<HostMatrix> kernel = runtime->Submit(started.RaiseAndAwait(copied));
  ASSERT_TRUE(started.Await());
  held.push_back(Held(runtime, 3));
  EXPECT_EQ(runtime->stats().spilled_bytes, before + kBytes);
  copied.Raise();
  EXPECT_EQ(kernel.Get(kPatience)->at(0, 0), 1);
}

TEST(CheckedMemoryTest, ABlockIsNotReusedWhileItsEvictionIsStalled) {
  const TestRuntime runtime(TestDevice::kChecked, {.device_memory = kBytes});
  const Matrix sevens = Held(runtime, 7);
  runtime.checker().Stall("evict");
  const Matrix nines = runtime->Materialize(Fill(kSide, kSide, 9));
  runtime.checker().AwaitStalled("evict");
  EXPECT_TRUE(
      Fails(runtime->Ready(nines).Get(absl::Milliseconds(50)), StatusCode::kDeadlineExceeded, ""));
  runtime.checker().Resume("evict");
  EXPECT_TRUE(Near(runtime.Cells(nines), All(9)));
  EXPECT_TRUE(Near(runtime.Cells(sevens), All(7)));
  EXPECT_EQ(runtime->stats().allocations, 1);
}

TEST(CheckedMemoryTest, AValueDroppedDuringItsEvictionKeepsItsBlockUntilTheCopyEnds) {
  const TestRuntime runtime(TestDevice::kChecked, {.device_memory = kBytes});
  Matrix sevens = Held(runtime, 7);
  runtime.checker().Stall("evict");
  const Matrix nines = runtime->Materialize(Fill(kSide, kSide, 9));
  runtime.checker().AwaitStalled("evict");
  sevens = {};
  EXPECT_TRUE(
      Fails(runtime->Ready(nines).Get(absl::Milliseconds(50)), StatusCode::kDeadlineExceeded, ""));
  runtime.checker().Resume("evict");
  EXPECT_TRUE(Near(runtime.Cells(nines), All(9)));
}

TEST(CheckedMemoryTest, ADeviceWithLessThanTheBudgetIsMadeRoomOn) {
  const TestRuntime runtime(TestDevice::kChecked, {.device_memory = kBytes * 100});
  runtime.checker().SetCapacity(kBytes * 3);
  const std::vector<Matrix> held = {Held(runtime, 0), Held(runtime, 1), Held(runtime, 2),
                                    Held(runtime, 3)};
  EXPECT_TRUE(Near(runtime.Cells(held[0] + held[3]), All(3)));
  EXPECT_TRUE(
      Fails(runtime.Get(Fill(kSide, kSide * 4, 0)), StatusCode::kResourceExhausted, "full"));
}

TEST(CheckedMemoryTest, TheCacheIsShedWhenTheDeviceRunsLow) {
  const TestRuntime runtime(TestDevice::kChecked);
  EXPECT_OK(runtime.Get(Fill(kSide, kSide, 1) + 1));
  EXPECT_EQ(runtime.checker().live_bytes(), kBytes);
  runtime.checker().SetCapacity(kBytes);
  EXPECT_TRUE(Eventually([&] { return runtime.checker().live_bytes() == 0; }));
}

TEST(CheckedMemoryTest, AFailedEvictionFailsOneRequestAndLosesNothing) {
  const TestRuntime runtime(TestDevice::kChecked, {.device_memory = kBytes});
  const Matrix sevens = Held(runtime, 7);
  runtime.checker().FailRandomly(Fault::kCopy, 1);
  EXPECT_TRUE(Fails(runtime.Get(Fill(kSide, kSide, 9)), StatusCode::kInternal, "evicting"));
  runtime.checker().FailRandomly(Fault::kCopy, 0);
  EXPECT_TRUE(Near(runtime.Cells(sevens), All(7)));
}

}  // namespace
}  // namespace weir::squares
