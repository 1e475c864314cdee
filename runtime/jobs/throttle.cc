#include "runtime/jobs/throttle.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "async/wait_policy.h"
#include "base/status.h"

namespace weir {

absl::Status StoppedError() { return absl::CancelledError("the request was cancelled"); }

absl::Status DeadlineError() {
  return absl::DeadlineExceededError("the request passed its deadline");
}

absl::Status CheckWanted(const SubmitOptions& options) {
  if (options.stop.stop_requested()) return StoppedError();
  const bool is_late =
      options.deadline != absl::InfiniteFuture() && absl::Now() >= options.deadline;
  return is_late ? DeadlineError() : absl::OkStatus();
}

bool Throttle::TryEnter() {
  for (size_t calls = calls_; calls < limits_.calls && (calls == 0 || bytes_ < limits_.bytes);) {
    if (calls_.compare_exchange_weak(calls, calls + 1)) return true;
  }
  return false;
}

absl::Status Throttle::Enter(const SubmitOptions& options, const std::stop_token& closed,
                             const std::atomic<int>& threads_calls) {
  if (TryEnter()) return absl::OkStatus();
  if (limits_.when_full == WhenFull::kRefuse) {
    return absl::ResourceExhaustedError(absl::StrCat(limits_.name, " is full, with ", calls_.load(),
                                                     " requests of ", bytes_.load(), " bytes"));
  }
  const std::stop_callback wake(options.stop, [this] { Wake(); });
  const std::stop_callback wake_if_closed(closed, [this] { Wake(); });
  // The unfinished calls may be waiting for this very task.
  while (!IsInsideTask()) {
    auto [promise, woken] = Promise<void>::Create();
    {
      const std::scoped_lock lock(mutex_);
      waiting_.push_back(std::move(promise));
      has_waiters_ = true;
    }
    WEIR_RETURN_IF_ERROR(closed.stop_requested() ? StoppedError() : CheckWanted(options));
    if (TryEnter()) return absl::OkStatus();
    if (limits_.is_for_loops && threads_calls == 0) break;
    if (absl::IsFailedPrecondition(woken.Get(options.deadline - absl::Now()))) break;
  }
  ++calls_;
  return absl::OkStatus();
}

void Throttle::Leave(size_t bytes) {
  bytes_ -= bytes;
  --calls_;
  if (has_waiters_) Wake();
}

void Throttle::Wake() {
  std::unique_lock lock(mutex_);
  has_waiters_ = false;
  std::vector<Promise<void>> woken = std::exchange(waiting_, {});
  lock.unlock();
  for (Promise<void>& promise : woken) promise.Set(absl::OkStatus());
}

}  // namespace weir
