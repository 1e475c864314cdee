#include <algorithm>
#include <deque>

#include "async/spin.h"
#include "async/wait_policy.h"
#include "base/status.h"
#include "weir/future_state.h"

namespace weir::internal {
namespace {

using Callback = absl::AnyInvocable<void()>;

// What seems to be this thread's to do may have just been handed to another.
constexpr std::chrono::seconds kDeadlockPatience{2};

// Callbacks without an executor nest only so deep. The rest wait for the outermost one to return,
// so a chain of any length needs a bounded stack.
constexpr int kMaxInlineDepth = 16;
thread_local int inline_depth = 0;
thread_local std::deque<Callback>* deferred = nullptr;

void RunAndDestroy(Callback callback) {
  CatchExceptions([&] {
    callback();
    return absl::OkStatus();
  }).IgnoreError();
  callback = nullptr;  // Its captures may complete more futures, and must do so at this depth.
}

void RunDeferred() {
  while (deferred != nullptr && !deferred->empty()) {
    Callback next = std::move(deferred->front());
    deferred->pop_front();
    RunAndDestroy(std::move(next));
  }
}

void RunInline(Callback callback) {
  if (inline_depth >= kMaxInlineDepth) {
    if (deferred == nullptr) deferred = new std::deque<Callback>;
    deferred->push_back(std::move(callback));
    return;
  }
  ++inline_depth;
  RunAndDestroy(std::move(callback));
  if (inline_depth == 1) {
    RunDeferred();
    delete std::exchange(deferred, nullptr);
  }
  --inline_depth;
}

void Dispatch(const std::shared_ptr<Executor>& executor, Callback callback) {
  if (executor == nullptr) return RunInline(std::move(callback));
  // An executor that throws has dropped the task, which fails the futures that follow it.
  CatchExceptions([&] {
    executor->Execute(
        [callback = std::move(callback)]() mutable { RunAndDestroy(std::move(callback)); });
    return absl::OkStatus();
  }).IgnoreError();
}

}  // namespace

void Signal::MarkReady() {
  std::unique_lock lock(mutex_);
  ready_.store(true, std::memory_order_release);
  Callback callback = std::exchange(callback_, nullptr);
  const std::shared_ptr<Executor> executor = std::move(callback_executor_);
  lock.unlock();
  woken_.notify_all();
  if (callback != nullptr) Dispatch(executor, std::move(callback));
}

void Signal::Subscribe(std::shared_ptr<Executor> executor, Callback callback) {
  {
    const std::scoped_lock lock(mutex_);
    if (!ready()) {
      callback_executor_ = std::move(executor);
      callback_ = std::move(callback);
      return;
    }
  }
  Dispatch(executor, std::move(callback));
}

absl::Status Signal::Wait(absl::Duration timeout) {
  if (!ready()) RunDeferred();  // One of them may be what this waits for.
  if (!ready() && timeout > absl::ZeroDuration()) {
    WaitPolicy* policy = WaitPolicy::Current();
    if (policy != nullptr) WEIR_RETURN_IF_ERROR(policy->BeforeWait());
    const absl::Duration century = absl::Hours(24 * 365 * 100);  // The clock's range is finite.
    const Clock::duration limit = absl::ToChronoNanoseconds(std::min(timeout, century));
    const Clock::time_point deadline = Clock::now() + limit;
    const auto is_ready = [this] { return ready(); };
    SpinUntil(is_ready, std::min<Clock::duration>(limit, kSpinTime));
    const auto sleep_until = [&](Clock::time_point time) {
      std::unique_lock lock(mutex_);
      return woken_.wait_until(lock, time, is_ready);
    };
    absl::Status deadlock;
    while (deadlock_check_ != nullptr && deadlock.ok() &&
           Clock::now() + kDeadlockPatience < deadline &&
           !sleep_until(Clock::now() + kDeadlockPatience))
      deadlock = (*deadlock_check_)();
    if (deadlock.ok() && !ready()) sleep_until(deadline);
    if (policy != nullptr) policy->AfterWait();
    WEIR_RETURN_IF_ERROR(deadlock);
  }
  if (ready()) return absl::OkStatus();
  return absl::DeadlineExceededError(
      absl::StrCat("the future was not ready after ", absl::FormatDuration(timeout)));
}

Resumer::~Resumer() {
  if (coroutine_ == nullptr) return;
  *was_dropped_ = true;
  RunInline([coroutine = coroutine_] { coroutine.resume(); });
}

absl::Status DroppedCoroutine() {
  return absl::AbortedError("the executor dropped the task that was to resume this coroutine");
}

absl::Status ContinuationThrew() {
  return Annotate(CatchExceptions([]() -> absl::Status { throw; }), "a continuation threw");
}

absl::Status EmptyFuture() {
  return absl::FailedPreconditionError(
      "the future is empty: its result was taken, or it was moved");
}

absl::Status DroppedPromise() {
  return absl::AbortedError("the promise was dropped without a result");
}

}  // namespace weir::internal
