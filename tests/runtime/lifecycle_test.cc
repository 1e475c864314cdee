// Starting, stopping, and many threads at once.

#include <cuda_runtime_api.h>

#include <filesystem>
#include <fstream>
#include <latch>
#include <set>
#include <sstream>
#include <thread>

#include "device/checked/checker.h"
#include "device/cuda/cuda_device.h"
#include "tests/support/tasks.h"

namespace weir {
namespace {

using absl::StatusCode;

class LifecycleTest : public RuntimeTest {};
WEIR_ON_EVERY_DEVICE(LifecycleTest);

TEST_P(LifecycleTest, ManyThreadsOnAColdRuntimeGetTheBitsOfASerialRun) {
  const Matrix x = FromHost(RandomHost(300, 64, 1, DType::kFloat));
  const auto product = [&](int i) {
    const Matrix w = FromHost(RandomHost(64, 20 + i, i, DType::kFloat));
    return MatMul(Transpose(x), MatMul(x, w)) / Sum(w);
  };
  std::vector<HostMatrix> serial;
  serial.reserve(8);
  for (int i = 0; i < 8; ++i) serial.push_back(*Get(product(i)));

  const TestRuntime cold(GetParam());
  std::latch start(32);
  std::vector<std::jthread> threads(32);
  for (int i = 0; i < 32; ++i) {
    threads[i] = std::jthread([&, i] {
      const Matrix mine = product(i % 8);
      start.arrive_and_wait();
      const absl::StatusOr<HostMatrix> result = cold.Get(mine);
      ASSERT_OK(result);
      EXPECT_TRUE(BitEqual(*result, serial[i % 8]));
    });
  }
}

TEST_P(LifecycleTest, AContinuationMayDropTheLastHandleAndSubmitAgain) {
  const TestRuntime runtime(GetParam(), {.device_memory = 64 << 10, .continuation_threads = 1});
  const int turns = GetParam() == TestDevice::kChecked ? 1000 : 10000;
  auto [finished, done] = Promise<int>::Create();
  std::function<void(int)> turn = [&](int count) {
    if (count == turns) return finished.Set(count);
    Matrix held = runtime->Materialize(Uniformly(16, 16, count) + 1);
    Future<HostMatrix> sum = runtime->Submit(Max(held));
    std::move(sum).OnReady([&, held = std::move(held)](const Result<HostMatrix>& result) mutable {
      held = {};
      result.ok() ? turn(static_cast<int>(result->at(0, 0))) : finished.Set(result.status());
    });
  };
  const std::jthread allocator([&](const std::stop_token& stop) {
    for (int i = 0; !stop.stop_requested(); ++i)
      EXPECT_OK(runtime.Get(Uniformly(1 + i % 40, 50, 1) * 2));
  });
  turn(0);
  EXPECT_EQ(done.Get(2 * kPatience).value_or(-1), turns);
}

TEST_P(LifecycleTest, GetInsideAContinuationCompletesWithOneWorker) {
  const TestRuntime runtime(GetParam(), {.continuation_threads = 1});
  const auto cell = [](const HostMatrix& result) { return result.at(0, 0); };
  Future<double> nested = runtime->Submit(Fill(1, 1, 2)).Then([&](const HostMatrix& first) {
    return runtime->Submit(FromHost(first) * 3).Then(cell).Get();
  });
  EXPECT_EQ(nested.Get(kPatience).value_or(-1), 6);
}

TEST_P(LifecycleTest, ShutdownCompletesEveryFuture) {
  const Matrix x = FromHost(RandomHost(64, 64, 1));
  std::vector<Future<HostMatrix>> futures[4];
  Matrix survivor;
  {
    const TestRuntime runtime(GetParam(), {.device_memory = 200 << 10});
    survivor = runtime->Materialize(x + 1);
    std::latch busy(4);
    std::vector<std::jthread> clients;
    for (auto& mine : futures) {
      clients.emplace_back([&] {
        for (int i = 0; i < 100; ++i) {
          if (i == 50) busy.count_down();
          mine.push_back(runtime->Submit(MatMul(x + i, survivor)));
        }
      });
    }
    busy.wait();
    runtime->Shutdown();
    EXPECT_TRUE(Fails(runtime.Get(x + 1), StatusCode::kCancelled, "shut down"));
    EXPECT_TRUE(Fails(runtime->Ready(survivor).Get(), StatusCode::kCancelled, "shut down"));
  }
  for (auto& mine : futures) {
    for (Future<HostMatrix>& future : mine) {
      const absl::Status status = future.Get(absl::ZeroDuration()).status();
      EXPECT_TRUE(status.ok() || Fails(status, StatusCode::kCancelled, "shut down")) << status;
    }
  }
  EXPECT_EQ(Scalar(Sum(x * 0 + 1)), 64 * 64);  // Inputs work on in another runtime.
}

TEST_P(LifecycleTest, AContinuationMayDestroyTheRuntime) {
  auto owner = std::make_unique<TestRuntime>(GetParam());
  Future<HostMatrix> result = (*owner)->Submit(Fill(1, 1, 1) + 1);
  EXPECT_OK(std::move(result).Then([&](const HostMatrix&) { owner.reset(); }).Get(kPatience));
}

TEST_P(LifecycleTest, ThreadsAreNamedAndStatisticsPrint) {
  const TestRuntime runtime(GetParam(), {.device_memory = 16 << 10});
  const Matrix held = runtime->Materialize(Uniformly(32, 32, 1) + 1);
  EXPECT_OK(runtime.Get(Uniformly(32, 32, 1) + 2));
  std::set<std::string> names;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::ifstream(thread.path() / "comm") >> name;
    names.insert(name);
  }
  EXPECT_THAT(names,
              testing::IsSupersetOf({"weir-actor0", "weir-upload", "weir-evict", "weir-reply"}));
  std::ostringstream text;
  text << runtime->stats();
  EXPECT_THAT(text.str(), testing::ContainsRegex("\n +2 [0-9. ]+ Add\n"));
  EXPECT_THAT(text.str(), testing::HasSubstr(" 8192  spilled bytes\n"));
}

TEST(CheckedLifecycleTest, ALostDeviceFailsEverythingWithTheCause) {
  // A replayed request would finish on a lane, ahead of the loss.
  const TestRuntime runtime(TestDevice::kChecked, {.replay = false, .compute_streams = 1});
  runtime.checker().Stall("compute0");
  std::vector<Future<HostMatrix>> futures;
  futures.reserve(101);
  for (int i = 0; i < 100; ++i) futures.push_back(runtime->Submit(Uniformly(40, 40, i) + 1));
  runtime.checker().LoseDevice();
  runtime.checker().Resume("compute0");
  futures.push_back(runtime->Submit(Fill(1, 1, 1)));
  for (auto& future : futures)
    EXPECT_TRUE(Fails(future.Get(kPatience), StatusCode::kInternal, "lost"));
  EXPECT_TRUE(Fails(runtime->health(), StatusCode::kInternal, "lost"));
}

TEST(CreateTest, RefusesBadOptions) {
  EXPECT_TRUE(Fails(Runtime::Create({.compute_streams = 0}), StatusCode::kInvalidArgument,
                    "compute_streams"));
  EXPECT_TRUE(Fails(Runtime::Create({.device_memory = size_t{1} << 60}),
                    StatusCode::kInvalidArgument, "has only"));
}

TEST(CreateTest, WithoutAGpuAutoSaysWhyAndCudaIsAnError) {
  if (CountCudaDevices().ok()) GTEST_SKIP() << "needs a machine without a GPU";
  const DeviceInfo info = (*Runtime::Create({}))->devices().at(0);
  EXPECT_EQ(info.kind, DeviceKind::kCpu);
  EXPECT_THAT(info.note, testing::HasSubstr("NVIDIA driver"));
  EXPECT_TRUE(Fails(Runtime::Create({.device = DeviceKind::kCuda}), StatusCode::kNotFound,
                    "cannot use CUDA"));
}

class CudaCreateTest : public testing::Test {
  void SetUp() override { NeedGpu(); }
};

TEST_F(CudaCreateTest, ReportsTheCardAndLeavesTheDefaultPoolAlone) {
  const TestRuntime runtime(TestDevice::kCuda);
  EXPECT_OK(runtime.Get(Fill(1000, 1000, 1)));
  const DeviceInfo info = runtime->devices().at(0);
  EXPECT_GE(info.compute_capability, 75);
  EXPECT_LT(info.free_bytes, info.total_bytes);
  EXPECT_LE(info.budget_bytes, info.total_bytes / 10 * 8);
  cudaMemPool_t pool = nullptr;
  uint64_t ever_reserved = 1;
  ASSERT_EQ(cudaDeviceGetDefaultMemPool(&pool, 0), cudaSuccess);
  cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReservedMemHigh, &ever_reserved);
  EXPECT_EQ(ever_reserved, 0);
  EXPECT_TRUE(
      Fails(Runtime::Create({.gpus = {99}}), StatusCode::kInvalidArgument, "gpus names 99"));
}

TEST_F(CudaCreateTest, LeavesACallingThreadWithoutAContext) {
  void* get_current = nullptr;
  ASSERT_EQ(cudaGetDriverEntryPointByVersion("cuCtxGetCurrent", &get_current, CUDART_VERSION,
                                             cudaEnableDefault),
            cudaSuccess);
  const std::jthread caller([&] {
    EXPECT_OK(TestRuntime(TestDevice::kCuda).Get(Fill(2, 2, 1) + 1));
    void* context = get_current;
    reinterpret_cast<int (*)(void**)>(get_current)(&context);
    EXPECT_EQ(context, nullptr);
  });
}

}  // namespace
}  // namespace weir
