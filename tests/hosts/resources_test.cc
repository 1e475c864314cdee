// The memory and the threads that a process may use.

#include <cblas.h>

#include <condition_variable>
#include <limits>
#include <set>
#include <thread>

#include "async/parallel.h"
#include "base/host_memory.h"
#include "tests/io/scratch_file.h"
#include "tests/support/runtime_test.h"

namespace weir {
namespace {

class CgroupTest : public ScratchFileTest {
 protected:
  void Put(const std::filesystem::path& file, std::string_view text) const {
    std::filesystem::create_directories((folder_ / file).parent_path());
    std::ofstream(folder_ / file) << text << "\n";
  }

  size_t LimitOf(std::string_view memberships) const {
    Save(memberships);
    return CgroupMemoryLimit(path_, folder_);
  }
};

TEST_F(CgroupTest, VersionOneHasTheLeastOfAGroupAndItsAncestors) {
  Put("memory/memory.limit_in_bytes", "9223372036854771712");
  Put("memory/jobs/memory.limit_in_bytes", "5000");
  Put("memory/jobs/a:b/memory.limit_in_bytes", "3000");
  Put("memory/jobs/large/memory.limit_in_bytes", "7000");
  EXPECT_EQ(LimitOf("5:cpu,cpuacct:/\n4:memory:/jobs/a:b\n0::/jobs\n"), 3000);
  EXPECT_EQ(LimitOf("4:memory:/jobs/large\n3:pids:/jobs/a:b\n"), 5000);
}

TEST_F(CgroupTest, AContainerSeesItsOwnGroupAtTheRoot) {
  Put("memory/memory.limit_in_bytes", "4000");
  EXPECT_EQ(LimitOf("4:memory:/docker/0123\n"), 4000);
}

TEST_F(CgroupTest, VersionTwoSaysMaxForNoLimit) {
  Put("a/memory.max", "max");
  Put("a/b/memory.max", "6000");
  EXPECT_EQ(LimitOf("0::/a/b/c\n"), 6000);
  EXPECT_EQ(LimitOf("0::/a\n"), std::numeric_limits<size_t>::max());
}

TEST(ThreadOptionsTest, AsManyContinuationsRunAtOnceAsAreAskedFor) {
  const int wanted = 4 * CoreCount() + 8;
  const TestRuntime runtime(TestDevice::kCpu, {.continuation_threads = wanted});
  std::mutex mutex;
  std::condition_variable changed;
  int arrived = 0;
  const auto meet = [&](const HostMatrix&) {
    std::unique_lock lock(mutex);
    ++arrived;
    changed.notify_all();
    return changed.wait_for(lock, std::chrono::seconds(20), [&] { return arrived == wanted; });
  };
  std::vector<Future<bool>> met(wanted);
  for (Future<bool>& each : met) each = runtime->Submit(Uniformly(1, 1, 1) + 1).Then(meet);
  EXPECT_THAT(WhenAll(std::move(met)).Get().value(), testing::Each(true));
}

void RunOnOneCpuThread() {
  const auto runtime = Runtime::Create({.device = DeviceKind::kCpu, .cpu_threads = 1}).value();
  std::mutex mutex;
  std::set<std::thread::id> threads;
  ParallelFor(100, 1, [&](int64_t, int64_t) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    const std::scoped_lock lock(mutex);
    threads.insert(std::this_thread::get_id());
  });
  std::cerr << threads.size() << " " << openblas_get_num_threads();
  for (const int wanted : {0, 1, 2}) {
    std::cerr << " "
              << Runtime::Create({.device = DeviceKind::kCpu, .cpu_threads = wanted}).status();
  }
  std::exit(0);
}

TEST(ThreadOptionsTest, TheFirstRuntimeLimitsLoopsAndBlas) {
  if (CoreCount() < 2) GTEST_SKIP() << "needs two cores";
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(RunOnOneCpuThread(), testing::ExitedWithCode(0),
              "^1 1 OK OK FAILED_PRECONDITION: cpu_threads is 2, .* set it to 1");
  EXPECT_TRUE(Fails(Runtime::Create({.cpu_threads = -1}), absl::StatusCode::kInvalidArgument,
                    "cpu_threads"));
}

}  // namespace
}  // namespace weir
