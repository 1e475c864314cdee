#include "async/parallel.h"

#include <oneapi/tbb/blocked_range.h>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <limits>
#include <mutex>
#include <thread>
#include <utility>

#include "async/spin.h"
#include "base/fork.h"
#include "base/status.h"

namespace weir {
namespace {

constinit std::atomic<int> thread_limit = std::numeric_limits<int>::max();

// ThreadSanitizer cannot see oneTBB's synchronisation, and a forked child has none of its workers.
bool UsesPlainThreads() {
#ifdef __SANITIZE_THREAD__
  return true;
#else
  [[maybe_unused]] static const int registered = [] {
    BeginUse(Unforkable::kThreadPool);
    // With this handle left open, the child's exit() does not try to detach those workers.
    return pthread_atfork(nullptr, nullptr, [] {
      [[maybe_unused]] static const auto* const handle =
          new tbb::task_scheduler_handle(tbb::attach{});
    });
  }();
  return WasInherited(Unforkable::kThreadPool);
#endif
}

}  // namespace

int CoreCount() { return tbb::info::default_concurrency(); }

void LimitParallelThreads(int threads) {
  thread_limit = threads;
  [[maybe_unused]] static const auto* const limit =
      new tbb::global_control(tbb::global_control::max_allowed_parallelism, threads);
}

int ParallelThreads() { return std::min(thread_limit.load(), CoreCount()); }

void ParallelFor(int64_t count, int64_t grain, absl::FunctionRef<void(int64_t, int64_t)> body) {
  if (count <= grain || thread_limit == 1) {
    if (count > 0) body(0, count);
  } else if (UsesPlainThreads()) {
    std::jthread half;
    CatchExceptions([&] {
      half = std::jthread([&] { body(0, count / 2); });
      return absl::OkStatus();
    }).IgnoreError();
    body(half.joinable() ? count / 2 : 0, count);
  } else {
    // Isolated, or the caller could pick up a user's continuation while it waits.
    tbb::this_task_arena::isolate([&] {
      tbb::parallel_for(
          tbb::blocked_range<int64_t>(0, count, grain),
          [&](const tbb::blocked_range<int64_t>& range) { body(range.begin(), range.end()); });
    });
  }
}

void ParallelCopy(void* to, const void* from, size_t bytes) {
  ParallelFor(static_cast<int64_t>(bytes), int64_t{1} << 20, [&](int64_t begin, int64_t end) {
    std::memcpy(static_cast<char*>(to) + begin, static_cast<const char*>(from) + begin,
                end - begin);
  });
}

void StartParallelThreads() {
  static std::once_flag once;
  if (UsesPlainThreads()) return;
  std::call_once(once, [] {
    // Each piece keeps its thread until all have one. Threads that are busy have started already.
    const Clock::time_point end = Clock::now() + std::chrono::milliseconds(50);
    std::atomic<int> missing = ParallelThreads();
    ParallelFor(ParallelThreads(), 1, [&](int64_t, int64_t) {
      for (--missing; missing > 0 && Clock::now() < end;) std::this_thread::yield();
    });
  });
}

}  // namespace weir
