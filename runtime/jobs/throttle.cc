#include "runtime/jobs/throttle.h"

#include <algorithm>
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "async/wait_policy.h"
#include "base/status.h"
#include "runtime/tuning.h"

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
  for (size_t calls = load_.calls;
       calls < limits_.calls && (calls == 0 || load_.bytes < limits_.bytes);) {
    if (load_.calls.compare_exchange_weak(calls, calls + 1)) return true;
  }
  return false;
}

bool Throttle::IsOwedAPlace(const Load& own) const {
  const size_t accounts = accounts_ + (own.calls == 0 ? 1 : 0);
  return accounts > 1 && own.calls < limits_.calls / accounts &&
         own.bytes < limits_.bytes / accounts && load_.calls / 2 < limits_.calls;
}

absl::Status Throttle::FullError() const {
  return absl::ResourceExhaustedError(absl::StrCat(limits_.name, " is full, with ",
                                                   load_.calls.load(), " requests of ",
                                                   load_.bytes.load(), " bytes"));
}

absl::Status Throttle::Enter(const Use& use, const Caller& caller) {
  WEIR_RETURN_IF_ERROR(Count(caller, use.own));
  if (use.own != nullptr && use.own->calls++ == 0) ++accounts_;
  return absl::OkStatus();
}

absl::Status Throttle::Count(const Caller& caller, const Load* own) {
  if (!has_waiters_ && TryEnter()) return absl::OkStatus();
  if (own == nullptr || !IsOwedAPlace(*own)) {
    if (limits_.when_full == WhenFull::kRefuse) return FullError();
    // The unfinished calls may be waiting for this very task.
    if (!IsInsideTask()) return Wait(caller);
  }
  ++load_.calls;
  return absl::OkStatus();
}

bool Throttle::is_stuck() const {
  return (obligations_ > 0 || limits_.is_for_loops) && held_up_calls_ > 0 &&
         (held_up_calls_ >= limits_.calls || held_up_bytes_ >= limits_.bytes);
}

absl::Status Throttle::Wait(const Caller& caller) {
  auto [promise, woken] = Promise<void>::Create();
  Waiter waiter = {obligations_ > 0 && caller.would_be_held_up(), std::move(promise)};
  const auto wake = [&] {
    const std::scoped_lock lock(mutex_);
    waiter.wake.Set(absl::OkStatus());
  };
  const std::stop_callback wake_if_stopped(caller.options.stop, wake);
  const std::stop_callback wake_if_closed(caller.closed, wake);

  std::unique_lock lock(mutex_);
  const auto place = waiting_.insert(waiting_.end(), &waiter);
  has_waiters_ = true;
  LetIn();
  absl::Status outcome;
  for (bool may_wait = true; !waiter.is_in;) {
    outcome = caller.closed.stop_requested() ? StoppedError() : CheckWanted(caller.options);
    const Clock::duration patience =
        limits_.is_for_loops && obligations_ > 0
            ? std::min<Clock::duration>(limits_.patience, kLoopPatience)
            : limits_.patience;
    const Clock::duration left =
        is_stuck() ? stuck_since_ + patience - Clock::now() : kThrottleCheckInterval;
    const bool is_out_of_patience =
        left <= Clock::duration::zero() && (waiter.would_be_held_up || limits_.is_for_loops);
    if (outcome.ok() && is_out_of_patience && !limits_.is_for_loops) {
      outcome = absl::ResourceExhaustedError(absl::StrCat(
          FullError().message(), ", which wait for a future that was given to Defer(), ",
          "or for a lease to end. So would this one"));
    }
    if (!outcome.ok()) {
      waiting_.erase(place);
      has_waiters_ = !waiting_.empty();
      return outcome;
    }
    if (!may_wait || is_out_of_patience || (limits_.is_for_loops && caller.threads_calls == 0)) {
      ++load_.calls;
      Admit(place);
      break;
    }
    lock.unlock();
    const absl::Duration nap =
        absl::FromChrono(left > Clock::duration::zero() ? left : kThrottleCheckInterval);
    const absl::Status waited = woken.Get(std::min(nap, caller.options.deadline - absl::Now()));
    may_wait = waited.ok() || absl::IsDeadlineExceeded(waited);
    lock.lock();
  }
  return absl::OkStatus();
}

void Throttle::Admit(std::list<Waiter*>::iterator place) {
  (*place)->is_in = true;
  (*place)->wake.Set(absl::OkStatus());
  waiting_.erase(place);
  has_waiters_ = !waiting_.empty();
}

void Throttle::LetIn() {
  while (!waiting_.empty() && TryEnter()) Admit(waiting_.begin());
  if (limits_.is_for_loops || !is_stuck() || load_.calls > held_up_calls_) return;
  const auto free = std::ranges::find(waiting_, false, &Waiter::would_be_held_up);
  if (free == waiting_.end()) return;
  ++load_.calls;
  Admit(free);
}

void Throttle::AddBytes(const Use& use, size_t bytes) {
  load_.bytes += bytes;
  if (use.own != nullptr) use.own->bytes += bytes;
}

void Throttle::NoteHeldUp(Use& use, size_t bytes) {
  const std::scoped_lock lock(mutex_);
  if (!is_stuck()) stuck_since_ = Clock::now();
  if (!use.held_up_bytes.has_value()) ++held_up_calls_;
  held_up_bytes_ += bytes - std::exchange(use.held_up_bytes, bytes).value_or(0);
  LetIn();
}

void Throttle::Leave(const Use& use, size_t bytes) {
  if (use.own != nullptr) {
    use.own->bytes -= bytes;
    if (--use.own->calls == 0) --accounts_;
  }
  load_.bytes -= bytes;
  --load_.calls;
  if (!has_waiters_ && !use.held_up_bytes.has_value()) return;
  const std::scoped_lock lock(mutex_);
  if (use.held_up_bytes.has_value()) {
    --held_up_calls_;
    held_up_bytes_ -= *use.held_up_bytes;
    stuck_since_ = Clock::now();
  }
  LetIn();
}

}  // namespace weir
