// Loading kernels must not hold up requests.

#include <cuda_runtime_api.h>
#include <unistd.h>

#include <cstdlib>
#include <iostream>
#include <latch>
#include <string>
#include <thread>
#include <vector>

#include "absl/time/clock.h"
#include "device/cpu/cpu_device.h"
#include "device/cuda/cuda_device.h"
#include "kernels/compiler/module_cache.h"
#include "kernels/loading/preload.h"
#include "kernels/loading/warm_libraries.h"
#include "tests/support/runtime_test.h"
#include "tests/support/stream_holder.h"

namespace weir {
namespace {

TEST(LoadingTest, TheLibrariesAreWarmedWithProblemsThatEverySolverAccepts) {
  const std::unique_ptr<Device> device = CreateCpuDevice();
  EXPECT_OK(WarmLibraries(*device));
}

TEST(LoadingTest, AModuleThatIsSlowToLoadDelaysNoLookUp) {
  std::latch entered(1);
  std::latch released(1);
  ModuleCache cache(
      {.compute_capability = 90, .load = [&](const ModuleSource& source, const std::string&) {
         if (source.has_set_up) {
           entered.count_down();
           released.wait();
         }
         return std::shared_ptr<const CudaModule>();
       }});
  const auto find = [&](const std::string& name) {
    const auto source = [&] {
      return ModuleSource{.text = "__global__ void " + name + "() {}",
                          .has_set_up = name == "slow"};
    };
    return cache.Get(name, source)->Pending().value_or(Future<void>(absl::OkStatus()));
  };
  ASSERT_OK(find("warm").Get(kPatience));
  Future<void> slow = find("slow");
  entered.wait();
  auto [promise, looked_up] = Promise<void>::Create();
  const std::jthread client([&] { promise.Set(find("warm").Get()); });
  EXPECT_OK(looked_up.Get(absl::Seconds(10)));
  EXPECT_FALSE(slow.IsReady());
  released.count_down();
  EXPECT_OK(slow.Get(kPatience));
}

struct FirstUse {
  std::string name;
  Matrix result;
  double last_cell;
};

// x = 3 solves (2 I) x = 6.
FirstUse SolveOfSide(int side) {
  std::vector<double> cells(side * side);
  for (int i = 0; i < side; ++i) cells[i * side + i] = 2;
  return {"Solve of side " + std::to_string(side),
          Solve(FromHost(HostOf(side, side, cells)), Uniformly(side, 1, 6)), 3};
}

// Each test runs in a new process, in which nothing has loaded a kernel yet.
class CudaInteropLoadingTest : public testing::Test {
 protected:
  void SetUp() override {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    NeedGpu();
  }

  // Exits with 0 if each first use, and a warm urgent request after it, finishes while a kernel of
  // the program's own is running. That kernel ends by itself after 20 s.
  [[noreturn]] static void ServeBesideARunningKernel(const std::vector<FirstUse>& uses) {
    alarm(120);
    bool all_hold = true;
    const auto report = [&](const std::string& what, absl::Time start, const absl::Status& status) {
      std::cout << what << ": " << absl::Now() - start << ", " << status << "\n" << std::flush;
      all_hold = all_hold && status.ok();
    };

    const absl::Time start = absl::Now();
    const TestRuntime runtime(TestDevice::kCuda);
    const Preloaded loaded = Preload(*CreateCudaDevice(runtime->devices()[0].ordinal).value());
    report(absl::StrCat("Create, which loaded ", loaded.kernels, " kernels in ",
                        absl::FormatDuration(loaded.own_time), " and warmed the libraries in ",
                        absl::FormatDuration(loaded.library_time)),
           start, loaded.status);

    // First transfers pin memory, which may wait for the card too.
    const auto warm = [] { return Sum(Uniformly(4, 4, 1) * 2); };
    const SubmitOptions urgent = {.device = 0, .priority = Priority::kHigh};
    all_hold &= runtime->Submit(Uniformly(1024, 1024, 1) + 1, {.device = 0}).Get(kPatience).ok();
    all_hold &= runtime->Prepare({warm()}, urgent).Get(kPatience).ok();
    for (int i = 0; i < 8; ++i) all_hold &= runtime->Submit(warm(), urgent).Get(kPatience).ok();

    const auto serve = [&](const FirstUse& use, const SubmitOptions& options) {
      const absl::Time submitted = absl::Now();
      const absl::StatusOr<HostMatrix> result =
          runtime->Submit(use.result, options).Get(absl::Seconds(2));
      const bool is_wrong =
          result.ok() && !Near({CellsOf(*result).back()}, {use.last_cell}, /*tolerance=*/1e-9);
      report(use.name, submitted, is_wrong ? absl::InternalError("wrong") : result.status());
    };
    cudaStream_t stream = nullptr;
    all_hold &= cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) == cudaSuccess;
    const StreamHolder holder(stream, 1);
    holder.Occupy();
    const absl::Time occupied = absl::Now();
    for (const FirstUse& use : uses) {
      serve(use, {.device = 0});
      serve({"  a warm urgent request", warm(), 32}, urgent);
    }
    report("the program's kernel is still running", occupied,
           cudaStreamQuery(stream) == cudaErrorNotReady ? absl::OkStatus()
                                                        : absl::InternalError("it has ended"));
    holder.Release();
    std::_Exit(all_hold ? 0 : 1);
  }
};

TEST_F(CudaInteropLoadingTest, AFirstUseOfWeirsOwnKernelsDoesNotWaitForTheProgramsKernel) {
  const std::vector<FirstUse> uses = {
      {"a short Sort", Sort(MatrixFrom({{3, 9, 1}})), 9},
      {"CumSum", CumSum(Uniformly(5000, 1, 1)), 5000},
      SolveOfSide(16),
      {"a long Sort, through CUB", Sort(Uniformly(6000, 1, 7)), 7},
  };
  EXPECT_EXIT(ServeBesideARunningKernel(uses), testing::ExitedWithCode(0), "");
}

// At the shapes that the libraries were warmed with.
TEST_F(CudaInteropLoadingTest, AFirstUseOfALibraryDoesNotWaitForTheProgramsKernel) {
  const std::vector<FirstUse> uses = {
      {"MatMul", MatMul(Uniformly(512, 512, 1), Uniformly(512, 512, 2)), 1024},
      SolveOfSide(512),
  };
  EXPECT_EXIT(ServeBesideARunningKernel(uses), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace weir
