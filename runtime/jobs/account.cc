#include "runtime/jobs/account.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "base/host_memory.h"
#include "base/status.h"
#include "runtime/jobs/job.h"
#include "runtime/tuning.h"

namespace weir {

Intake::Intake(const QueueLimits& limits, Clock::duration patience) : patience(patience) {
  for (const char* priority : {"low", "normal", "high"}) {
    queues.emplace_back(
        Throttle::Limits{absl::StrCat("the queue for ", priority, " priority"), limits.requests,
                         limits.bytes.value_or(DefaultHostPart(UsableHostBytes())),
                         limits.when_full, patience},
        obligations);
  }
}

void Intake::AddTo(RuntimeStats& stats) const {
  stats.requests = requests;
  stats.refused = refused;
  stats.cancelled = cancelled;
  stats.expired = expired;
  for (const Throttle& queue : queues) stats.queued += static_cast<int64_t>(queue.calls());
  stats.request_latency = latency.Read();
  stats.batch_sizes = batch_sizes.Read();
}

Account::Account(std::shared_ptr<Intake> intake) : intake_(std::move(intake)) {
  options_.name.clear();
  for (int i = 0; i < kPriorities; ++i) {
    loops_.emplace_back(Throttle::Limits{.calls = kMostUnfinishedMaterializes,
                                         .bytes = kMostUnfinishedInputBytes,
                                         .when_full = WhenFull::kWait,
                                         .patience = intake_->patience,
                                         .is_for_loops = true},
                        intake_->obligations);
  }
}

Account::Account(std::shared_ptr<Intake> intake, TenantOptions options, size_t devices)
    : Account(std::move(intake)) {
  options_ = std::move(options);
  salt_ = Key::Digest(Key::Unique().words);
  while (shares_.size() < devices)
    shares_.push_back(std::make_shared<Share>(options_.held_bytes, options_.cached_bytes));
  // With no place at all, a call that waits would never be let in.
  queue_.emplace(
      Throttle::Limits{absl::StrCat("the queue of tenant ", options_.name),
                       options_.queued_requests, options_.held_bytes,
                       options_.queued_requests > 0 ? options_.when_full : WhenFull::kRefuse,
                       intake_->patience},
      intake_->obligations);
  intake_->has_tenants = true;
}

Key Account::Namespaced(Key key) const {
  for (size_t i = 0; i < key.words.size(); ++i) key.words[i] ^= salt_.words[i];
  return key;
}

Account::Throttles Account::ThrottlesFor(Priority priority, bool materializes) {
  const int level = static_cast<int>(priority);
  Throttles throttles;
  if (queue_.has_value()) throttles.push_back({&*queue_});
  if (materializes) throttles.push_back({&loops_[level]});
  throttles.push_back({&intake_->queues[level], &loads_[level]});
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
  for (const std::shared_ptr<Share>& share : shares_) share->is_closed = true;
  closing_.request_stop();
  std::unique_lock lock(mutex_);
  const absl::flat_hash_set<std::shared_ptr<Job>> open = std::exchange(jobs_, {});
  lock.unlock();
  for (const std::shared_ptr<Job>& job : open) job->Cancel(ClosedError());
}

absl::Status Account::QuotaError(size_t needed, std::string_view purpose) const {
  return absl::ResourceExhaustedError(absl::StrCat("tenant ", options_.name, " would need ", needed,
                                                   " bytes ", purpose, ", and its quota is ",
                                                   options_.held_bytes));
}

absl::Status Account::ClosedError() const {
  return absl::CancelledError(absl::StrCat("tenant ", options_.name, " was closed"));
}

}  // namespace weir
