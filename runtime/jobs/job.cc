#include "runtime/jobs/job.h"

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"
#include "base/status.h"

namespace weir {

Job::Job(std::shared_ptr<Account> account, const SubmitOptions& options, size_t results,
         Booking booking)
    : account_(std::move(account)),
      priority_(std::min(options.priority.value_or(account_->options().priority), Priority::kHigh)),
      label_(options.label.empty() ? account_->options().name : options.label),
      slots_(results),
      open_results_(results),
      booking_(std::move(booking)) {
  if (options.deadline == absl::InfiniteFuture()) return;
  const absl::Duration century = absl::Hours(24 * 365 * 100);  // The clock's range is finite.
  deadline_ = arrival_ + absl::ToChronoNanoseconds(
                             std::clamp(options.deadline - absl::Now(), -century, century));
}

JobPtr Job::MakeHelper(int device, Withdraw withdraw, Booking booking) const {
  auto helper = std::make_shared<Job>(
      account_, SubmitOptions{.priority = priority_, .label = label_}, 1, std::move(booking));
  helper->is_helper_ = true;
  helper->share_ = account_->share(device);
  helper->withdraw_ = std::move(withdraw);
  return helper;
}

void Job::Lead(const JobPtr& helper) {
  std::unique_lock lock(mutex_);
  if (!has_ended_) return helpers_.push_back(helper);
  lock.unlock();
  helper->Cancel(StoppedError());
}

bool Job::TryRunningAtEnd(absl::AnyInvocable<void()> at_end) {
  const std::scoped_lock lock(mutex_);
  if (!has_ended_) at_end_ = std::move(at_end);
  return !has_ended_;
}

Future<std::vector<HostMatrix>> Job::ExpectAll(std::shared_ptr<Executor> executor) {
  auto [promise, future] = Promise<std::vector<HostMatrix>>::Create(std::move(executor));
  all_ = std::move(promise);
  return std::move(future);
}

Future<HostMatrix> Job::Expect(size_t result, std::shared_ptr<Executor> executor) {
  auto [promise, future] = Promise<HostMatrix>::Create(std::move(executor));
  slots_[result].promise = std::move(promise);
  return std::move(future);
}

absl::Status Job::Enter(const SubmitOptions& options, bool materializes,
                        absl::FunctionRef<bool()> would_be_held_up) {
  WEIR_RETURN_IF_ERROR(account_->CheckWanted(options));
  static thread_local const auto own_calls = std::make_shared<std::atomic<int>>(0);
  const Throttle::Caller caller = {options, account_->closed(), *own_calls, would_be_held_up};
  for (const Throttle::Use& use : account_->ThrottlesFor(priority_, materializes)) {
    WEIR_RETURN_IF_ERROR(use.throttle->Enter(use, caller));
    throttles_.push_back(use);
  }
  if (materializes) ++*(threads_calls_ = own_calls);
  return account_->Enroll(shared_from_this());
}

absl::Status Job::Open(const SubmitOptions& options, bool materializes, Withdraw withdraw,
                       absl::FunctionRef<bool()> would_be_held_up) {
  withdraw_ = std::move(withdraw);
  if (absl::Status entered = Enter(options, materializes, would_be_held_up); !entered.ok()) {
    if (account_->closed().stop_requested()) entered = account_->ClosedError();
    Refuse(entered);
    return entered;
  }
  WatchStop(options);
  return absl::OkStatus();
}

void Job::OpenForRuntime(const SubmitOptions& options, int device, Withdraw withdraw) {
  is_helper_ = true;
  share_ = account_->share(device);
  withdraw_ = std::move(withdraw);
  if (const absl::Status enrolled = account_->Enroll(shared_from_this()); !enrolled.ok())
    return Cancel(enrolled);
  WatchStop(options);
}

void Job::WatchStop(const SubmitOptions& options) {
  if (!options.stop.stop_possible()) return;
  on_stop_.emplace(options.stop, [weak = weak_from_this()] {
    if (const JobPtr job = weak.lock()) job->Cancel(StoppedError());
  });
}

void Job::AddBytes(size_t bytes) {
  const std::scoped_lock lock(mutex_);
  bytes_ += bytes;
  for (const Throttle::Use& use : throttles_) use.throttle->AddBytes(use, bytes);
}

void Job::NoteHeldUp(bool only_for_loops) {
  const std::scoped_lock lock(mutex_);
  for (Throttle::Use& use : throttles_) {
    if (!only_for_loops || use.throttle->is_for_loops()) use.throttle->NoteHeldUp(use, bytes_);
  }
}

void Job::Answer(size_t result, Result<HostMatrix> outcome) {
  Slot& slot = slots_[result];
  if (slot.is_taken.exchange(true)) return;
  if (!all_.has_value()) {
    if (--open_results_ == 0) Finish();
    return slot.promise.Set(std::move(outcome));
  }
  slot.outcome = std::move(outcome);
  if (--open_results_ > 0) return;
  Finish();
  all_->Set(TakeOutcomes());
}

Result<std::vector<HostMatrix>> Job::TakeOutcomes() {
  std::vector<HostMatrix> results;
  results.reserve(slots_.size());
  for (Slot& slot : slots_) {
    if (!slot.outcome.ok()) return slot.outcome.status();
    results.push_back(*std::move(slot.outcome));
  }
  return results;
}

void Job::Finish() {
  std::unique_lock lock(mutex_);
  const auto throttles = std::exchange(throttles_, {});
  const size_t bytes = bytes_;
  absl::AnyInvocable<void()> at_end = std::exchange(at_end_, nullptr);
  const std::vector<std::weak_ptr<Job>> helpers = std::exchange(helpers_, {});
  has_ended_ = true;
  lock.unlock();
  if (at_end != nullptr) at_end();
  for (const std::weak_ptr<Job>& weak : helpers) {
    if (const JobPtr helper = weak.lock())
      helper->Cancel(is_cancelled_ ? cancellation_ : StoppedError());
  }
  if (threads_calls_ != nullptr) --*threads_calls_;
  booking_.End(/*has_run=*/!is_cut_short_);
  if (!is_cut_short_ && !is_helper_) account_->intake().latency.Add(Clock::now() - arrival_);
  for (const Throttle::Use& use : throttles) use.throttle->Leave(use, bytes);
  if (account_->is_tenant()) account_->Drop(shared_from_this());
}

void Job::Fail(const absl::Status& status) {
  is_cut_short_ = true;
  for (size_t i = 0; i < slots_.size(); ++i) Answer(i, status);
}

void Job::Refuse(const absl::Status& status) {
  Count(status);
  Fail(status);
}

void Job::Cancel(const absl::Status& status) {
  if (is_finished() || is_cut_short_.exchange(true)) return;
  cancellation_ = status;
  is_cancelled_ = true;
  Count(status);
  withdraw_(shared_from_this());  // First, so that it comes before whatever the caller does next.
  Fail(status);
}

void Job::Count(const absl::Status& cut_short) const {
  if (is_helper_ || purpose_ == Purpose::kBatch) return;
  Intake& intake = account_->intake();
  ++(absl::IsDeadlineExceeded(cut_short) ? intake.expired
     : absl::IsCancelled(cut_short)      ? intake.cancelled
                                         : intake.refused);
}

}  // namespace weir
