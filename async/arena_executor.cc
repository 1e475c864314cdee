#include "async/arena_executor.h"

#include <atomic>
#include <thread>
#include <utility>
#include <vector>

#include "async/wait_policy.h"
#include "base/fork.h"
#include "base/trace.h"

namespace weir {
namespace {

thread_local bool serving = false;

// The executors that share oneTBB's workers. Never destroyed: workers may outlive main().
struct Siblings {
  static Siblings& Get() {
    static auto* const siblings = new Siblings;
    return *siblings;
  }
  std::mutex mutex;  // Taken before an executor's own.
  std::vector<ArenaExecutor*> executors;
  std::atomic<int> waiting_tasks = 0;
};

}  // namespace

class ArenaExecutor::ReplaceWaiter final : public WaitPolicy {
 public:
  absl::Status BeforeWait() override {
    Siblings& siblings = Siblings::Get();
    ++siblings.waiting_tasks;
    const std::scoped_lock lock(siblings.mutex);
    for (ArenaExecutor* executor : siblings.executors) {
      const std::scoped_lock executor_lock(executor->mutex_);
      executor->AddServerIfNeeded();
    }
    return absl::OkStatus();
  }

  void AfterWait() override { --Siblings::Get().waiting_tasks; }
};

ArenaExecutor::ArenaExecutor(int concurrency) : concurrency_(concurrency), arena_(concurrency) {
  const std::scoped_lock lock(Siblings::Get().mutex);
  Siblings::Get().executors.push_back(this);
}

ArenaExecutor::~ArenaExecutor() {
  const std::scoped_lock lock(Siblings::Get().mutex);
  std::erase(Siblings::Get().executors, this);
}

void ArenaExecutor::Execute(absl::AnyInvocable<void()> task) {
  if (WasInherited(Unforkable::kRuntime)) return task();  // Its threads are gone.
  const std::scoped_lock lock(mutex_);
  tasks_.push_back(std::move(task));
  AddServerIfNeeded();
}

void ArenaExecutor::AddServerIfNeeded() {
  if (tasks_.empty()) return;
  if (spares_ < Siblings::Get().waiting_tasks) {
    std::thread([self = shared_from_this()] {
      NameThread("weir-spare");
      self->Serve(/*is_spare=*/true);
    }).detach();
    ++spares_;
  } else if (workers_ < concurrency_) {
    arena_.Enqueue([self = shared_from_this()] { self->Serve(/*is_spare=*/false); });
    ++workers_;
  }
}

void ArenaExecutor::Serve(bool is_spare) {
  ReplaceWaiter policy;
  const bool was_serving = std::exchange(serving, true);
  std::unique_lock lock(mutex_);
  while (!tasks_.empty()) {
    absl::AnyInvocable<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    ++running_;
    lock.unlock();
    task();
    task = nullptr;
    lock.lock();
    --running_;
  }
  --(is_spare ? spares_ : workers_);
  serving = was_serving;
  drained_.notify_all();
}

void ArenaExecutor::Drain() {
  if (serving) return;
  std::unique_lock lock(mutex_);
  drained_.wait(lock, [this] { return tasks_.empty() && running_ == 0; });
}

}  // namespace weir
