#include "async/parallel.h"

#include <oneapi/tbb/blocked_range.h>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>
#include <pthread.h>

#include <cstring>
#include <thread>
#include <utility>

#include "base/fork.h"

namespace weir {
namespace {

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

void ParallelFor(int64_t count, int64_t grain, absl::FunctionRef<void(int64_t, int64_t)> body) {
  if (count <= grain) {
    if (count > 0) body(0, count);
  } else if (UsesPlainThreads()) {
    const std::jthread half([&] { body(0, count / 2); });
    body(count / 2, count);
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

struct Arena::Impl {
  explicit Impl(int concurrency) : arena(concurrency, /*reserved_for_masters=*/0) {}
  tbb::task_arena arena;
};

Arena::Arena(int concurrency) : impl_(std::make_unique<Impl>(concurrency)) {}
Arena::~Arena() = default;

void Arena::Enqueue(std::function<void()> task) {
  if (UsesPlainThreads()) {
    std::thread(std::move(task)).detach();
  } else {
    impl_->arena.enqueue(std::move(task));
  }
}

}  // namespace weir
