// Compiled kernels, in memory and on disk.

#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <latch>
#include <thread>

#include "base/at_exit.h"
#include "kernels/compiler/module_cache.h"
#include "tests/support/matchers.h"

namespace weir {
namespace {

namespace fs = std::filesystem;

class KernelCacheTest : public testing::Test {
 protected:
  ~KernelCacheTest() override { fs::remove_all(folder_); }

  // Nothing is loaded, since there may be no GPU.
  ModuleCache::Options Options() {
    return {
        .compute_capability = 90,
        .folder = folder_,
        .load = [](const ModuleSource&,
                   const std::string& cubin) -> absl::StatusOr<std::shared_ptr<const CudaModule>> {
          EXPECT_THAT(cubin, testing::StartsWith("\177ELF"));
          return nullptr;
        }};
  }

  static absl::Status Load(ModuleCache& cache, const std::string& name) {
    const auto source = [&] { return ModuleSource{"__global__ void " + name + "() {}"}; };
    std::optional<Future<void>> pending = cache.Get(name, source)->Pending();
    return pending.has_value() ? pending->Get(absl::Seconds(100)) : absl::OkStatus();
  }

  std::vector<fs::path> Files() const { return {fs::directory_iterator(folder_), {}}; }

  const fs::path folder_ = fs::path(testing::TempDir()) / ("kernels" + std::to_string(getpid()));
};

// First, while the process has no other thread to lose in a fork.
TEST_F(KernelCacheTest, ProcessesShareAnEmptyFolder) {
  const DiskCache cache(folder_);
  const auto cubin = [](int i) { return std::string(20000 + i, static_cast<char>('a' + i)); };
  for (int child = 0; child < 8; ++child) {
    if (fork() != 0) continue;
    for (int turn = 0; turn < 100; ++turn) {
      const Key key = Key::Digest(cubin(turn % 5));
      cache.Store(key, cubin(turn % 5));
      if (cache.Find(key) != cubin(turn % 5)) _exit(1);
    }
    _exit(0);
  }
  for (int child = 0; child < 8; ++child) {
    int status = -1;
    wait(&status);
    EXPECT_EQ(status, 0);
  }
  EXPECT_EQ(Files().size(), 5);
}

TEST_F(KernelCacheTest, ThreadsThatMissTogetherCompileOnce) {
  ModuleCache cache(Options());
  std::latch start(16);
  std::vector<std::jthread> threads(16);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      start.arrive_and_wait();
      EXPECT_OK(Load(cache, "k"));
    });
  }
  threads.clear();
  EXPECT_EQ(cache.compilations(), 1);
}

TEST_F(KernelCacheTest, TheDiskServesTheSameCardAndADamagedEntryIsCompiledAgain) {
  const auto compilations = [&](int compute_capability) {
    ModuleCache::Options options = Options();
    options.compute_capability = compute_capability;
    ModuleCache cache(options);
    EXPECT_OK(Load(cache, "k"));
    return cache.compilations();
  };
  EXPECT_EQ(compilations(90), 1);
  EXPECT_EQ(compilations(90), 0);
  const fs::path entry = Files().at(0);
  for (const uintmax_t size : {fs::file_size(entry) - 1, uintmax_t{10}, uintmax_t{0}}) {
    fs::resize_file(entry, size);
    EXPECT_EQ(compilations(90), 1);
  }
  std::fstream(entry, std::ios::in | std::ios::out).seekp(100) << "damage";
  EXPECT_EQ(compilations(90), 1);
  EXPECT_EQ(compilations(90), 0);
  EXPECT_EQ(compilations(80), 1);
}

TEST_F(KernelCacheTest, AFolderThatCannotBeWrittenOrTrustedIsAMiss) {
  for (const char* unwritable : {"/proc/self/kernels", "/proc/self", ""}) {
    ModuleCache::Options options = Options();
    options.folder = unwritable;
    ModuleCache cache(options);
    EXPECT_OK(Load(cache, "k"));
  }
  const DiskCache disk(folder_);
  disk.Store({}, "code");
  EXPECT_EQ(disk.Find({}), "code");
  fs::permissions(folder_, fs::perms::others_write, fs::perm_options::add);
  EXPECT_EQ(disk.Find({}), std::nullopt);
}

TEST_F(KernelCacheTest, BothCachesAreBoundedAndKeepNoFailure) {
  ModuleCache::Options options = Options();
  options.folder.clear();
  options.most_modules = 2;
  ModuleCache cache(options);
  for (const char* name : {"a", "b", "a", "c", "a", "b"}) EXPECT_OK(Load(cache, name));
  EXPECT_EQ(cache.compilations(), 4);
  for (int i = 0; i < 2; ++i)
    EXPECT_TRUE(Fails(Load(cache, "1"), absl::StatusCode::kInvalidArgument, "error"));
  EXPECT_EQ(cache.compilations(), 6);

  const DiskCache disk(folder_, 8);
  for (int i = 0; i < 30; ++i) disk.Store(Key::Unique(), "code");
  EXPECT_LE(Files().size(), 8);
}

// Each runs in a fresh process, in which NVRTC has not started.
class ExitFromAnotherThreadTest : public KernelCacheTest {
 protected:
  ExitFromAnotherThreadTest() { GTEST_FLAG_SET(death_test_style, "threadsafe"); }

  void ExitAfter(absl::FunctionRef<void(ModuleCache&)> work) {
    ModuleCache::Options options = Options();
    options.folder.clear();
    ModuleCache cache(options);
    RunAtExit(&cache, [&] {
      cache.Drain();
      is_stopped_ = true;
    });
    work(cache);
    std::thread([] { std::exit(0); }).join();
  }

  static inline std::atomic<bool> is_stopped_ = false;
};

TEST_F(ExitFromAnotherThreadTest, LetsTheFirstCompilationEnd) {
  for (int milliseconds : {10, 20, 30, 45, 60, 90}) {
    const auto compile = [&](ModuleCache& cache) {
      cache.Get("k", [] { return ModuleSource{"__global__ void k(double* x) { *x = tan(*x); }"}; });
      std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
    };
    EXPECT_EXIT(ExitAfter(compile), testing::ExitedWithCode(0), "^$");
  }
}

TEST_F(ExitFromAnotherThreadTest, StopsBeforeALibraryThatStartedLater) {
  const auto start_library = [](ModuleCache& cache) {
    const auto build = [](int) {
      std::atexit([] { _exit(is_stopped_ ? 7 : 1); });
      return std::shared_ptr<const void>();
    };
    if (auto pending = cache.GetBuilt("plan", build)->Pending())
      pending->Get(absl::Seconds(100)).IgnoreError();
  };
  EXPECT_EXIT(ExitAfter(start_library), testing::ExitedWithCode(7), "^$");
}

}  // namespace
}  // namespace weir
