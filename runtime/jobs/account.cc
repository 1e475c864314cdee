#include "runtime/jobs/account.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "async/wait_policy.h"
#include "base/host_memory.h"
#include "base/status.h"
#include "runtime/jobs/job.h"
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

Intake::Intake(const QueueLimits& limits) {
  for (const char* priority : {"low", "normal", "high"}) {
    queues.emplace_back(Throttle::Limits{
        absl::StrCat("the queue for ", priority, " priority"), limits.requests,
        limits.bytes.value_or(DefaultHostPart(UsableHostBytes())), limits.when_full});
  }
}

void Intake::AddTo(RuntimeStats& stats) const {
  stats.requests = requests;
  stats.refused = refused;
  stats.cancelled = cancelled;
  stats.expired = expired;
  for (const Throttle& queue : queues) stats.queued += static_cast<int64_t>(queue.calls());
  stats.request_latency = latency.Read();
}

Account::Account(std::shared_ptr<Intake> intake) : intake_(std::move(intake)) {
  options_.name.clear();
  for (int i = 0; i < kPriorities; ++i) {
    loops_.emplace_back(Throttle::Limits{.calls = kMostUnfinishedMaterializes,
                                         .bytes = kMostUnfinishedInputBytes,
                                         .when_full = WhenFull::kWait,
                                         .is_for_loops = true});
  }
}

Account::Account(std::shared_ptr<Intake> intake, TenantOptions options, size_t devices)
    : Account(std::move(intake)) {
  options_ = std::move(options);
  salt_ = Key::Digest(Key::Unique().words);
  while (shares_.size() < devices)
    shares_.push_back(std::make_shared<Share>(options_.held_bytes, options_.cached_bytes));
  // With no place at all, a call that waits would never be let in.
  queue_.emplace(Throttle::Limits{
      absl::StrCat("the queue of tenant ", options_.name), options_.queued_requests,
      options_.held_bytes, options_.queued_requests > 0 ? options_.when_full : WhenFull::kRefuse});
}

Key Account::Namespaced(Key key) const {
  for (size_t i = 0; i < key.words.size(); ++i) key.words[i] ^= salt_.words[i];
  return key;
}

absl::InlinedVector<Throttle*, 3> Account::ThrottlesFor(Priority priority, bool materializes) {
  absl::InlinedVector<Throttle*, 3> throttles;
  if (queue_.has_value()) throttles.push_back(&*queue_);
  if (materializes) throttles.push_back(&loops_[static_cast<int>(priority)]);
  throttles.push_back(&intake_->queues[static_cast<int>(priority)]);
  return throttles;
}

absl::Status Account::Enroll(std::shared_ptr<Job> job) {
  if (!is_tenant()) return absl::OkStatus();
  const auto lock = LockSoon(mutex_);
  if (closed_.stop_requested()) return ClosedError();
  jobs_.insert(std::move(job));
  return absl::OkStatus();
}

void Account::Drop(const std::shared_ptr<Job>& job) {
  const auto lock = LockSoon(mutex_);
  jobs_.erase(job);
}

void Account::Close() {
  closing_.request_stop();
  std::unique_lock lock(mutex_);
  const absl::flat_hash_set<std::shared_ptr<Job>> open = std::exchange(jobs_, {});
  lock.unlock();
  for (const std::shared_ptr<Job>& job : open) job->Cancel(ClosedError());
}

absl::Status Account::ClosedError() const {
  return absl::CancelledError(absl::StrCat("tenant ", options_.name, " was closed"));
}

}  // namespace weir
