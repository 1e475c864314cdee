#include "async/thread_pool.h"

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>
#include "async/spin.h"
#include "async/wait_policy.h"
#include "base/fork.h"
#include "base/status.h"
#include "base/trace.h"

namespace weir {
namespace {

// How long a thread stays once there are more than the pool's concurrency.
constexpr std::chrono::seconds kSurplusLinger{1};

thread_local bool is_serving = false;

}  // namespace

// What the threads share. A thread is free, or is running a task, or is waiting inside one.
class ThreadPool::Shared : public std::enable_shared_from_this<Shared> {
 public:
  explicit Shared(int concurrency) : concurrency_(concurrency) {}

  void Open() {
    const std::scoped_lock lock(mutex_);
    StartThread();
  }

  void Add(absl::AnyInvocable<void()> task) {
    auto lock = LockSoon(mutex_);
    tasks_.push_back(std::move(task));
    has_tasks_ = true;
    Staff();
    if (free_ + running_ > 0) return;
    const bool was_serving = std::exchange(is_serving, true);
    RunFirst(lock);
    is_serving = was_serving;
  }

  void Close(bool waits) {
    std::unique_lock lock(mutex_);
    is_closed_ = true;
    work_.notify_all();
    if (waits) drained_.wait(lock, [this] { return is_drained(); });
  }

 private:
  class ReplaceWaiter final : public WaitPolicy {
   public:
    explicit ReplaceWaiter(Shared& pool) : pool_(pool) {}

    absl::Status BeforeWait() override {
      const std::scoped_lock lock(pool_.mutex_);
      if (pool_.free_ + pool_.running_ == 1 && !pool_.TryStartingThread()) {
        return absl::ResourceExhaustedError(
            "this continuation cannot wait, since no thread can be started to run the others");
      }
      --pool_.running_;
      ++pool_.waiting_;
      pool_.Staff();
      return absl::OkStatus();
    }

    void AfterWait() override {
      const std::scoped_lock lock(pool_.mutex_);
      --pool_.waiting_;
      ++pool_.running_;
    }

   private:
    Shared& pool_;
  };

  // All but Serve() require the mutex.
  bool is_drained() const { return tasks_.empty() && running_ + waiting_ == 0; }
  bool has_work() const { return !tasks_.empty() && running_ < concurrency_; }

  void StartThread() {
    std::thread([self = shared_from_this()] { self->Serve(); }).detach();
    ++free_;
  }

  bool TryStartingThread() {
    return CatchExceptions([this] { return StartThread(), absl::OkStatus(); }).ok();
  }

  // Finds a thread for the first task, if one may run. That thread does so for the next.
  void Staff() {
    if (!has_work() || spinning_ > 0) return;
    if (free_ > 0) return work_.notify_one();
    TryStartingThread();
  }

  void RunFirst(std::unique_lock<std::mutex>& lock) {
    absl::AnyInvocable<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    has_tasks_ = !tasks_.empty();
    ++running_;
    Staff();
    lock.unlock();
    std::exchange(task, nullptr)();
    lock = LockSoon(mutex_);
    --running_;
    if (is_drained()) drained_.notify_all();
  }

  // False if the thread is to end instead.
  bool AwaitWork(std::unique_lock<std::mutex>& lock) {
    if (tasks_.empty() && spinning_ == 0 && !is_closed_) {
      ++spinning_;
      lock.unlock();
      SpinUntil([this] { return has_tasks_.load(); }, kBriefSpinTime);
      lock = LockSoon(mutex_);
      --spinning_;
    }
    const auto is_woken = [this] { return has_work() || is_closed_; };
    const auto is_surplus = [this] { return free_ + running_ > concurrency_; };
    if (is_surplus() && !work_.wait_for(lock, kSurplusLinger, is_woken) && is_surplus())
      return false;
    work_.wait(lock, is_woken);
    return has_work();
  }

  void Serve() {
    NameThread("weir-then");
    is_serving = true;
    ReplaceWaiter policy(*this);
    std::unique_lock lock(mutex_);
    while (AwaitWork(lock)) {
      --free_;
      RunFirst(lock);
      ++free_;
    }
    --free_;
  }

  const int concurrency_;
  std::atomic<bool> has_tasks_ = false;
  std::mutex mutex_;  // For all the rest.
  std::condition_variable work_, drained_;
  std::deque<absl::AnyInvocable<void()>> tasks_;
  int free_ = 0;
  int spinning_ = 0;  // Of those.
  int running_ = 0;
  int waiting_ = 0;
  bool is_closed_ = false;
};

ThreadPool::ThreadPool(int concurrency) : shared_(std::make_shared<Shared>(concurrency)) {
  shared_->Open();
}

ThreadPool::~ThreadPool() {
  if (!WasInherited(Unforkable::kRuntime)) shared_->Close(/*waits=*/false);
}

void ThreadPool::Execute(absl::AnyInvocable<void()> task) {
  if (WasInherited(Unforkable::kRuntime)) return task();  // Its threads are gone.
  // The task may destroy this pool before the call returns.
  const std::shared_ptr<Shared> shared = shared_;
  shared->Add(std::move(task));
}

void ThreadPool::Drain() { shared_->Close(/*waits=*/!is_serving); }

}  // namespace weir
