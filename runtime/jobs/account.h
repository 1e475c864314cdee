// Whom a call is made for, and what it counts against.

#ifndef WEIR_RUNTIME_JOBS_ACCOUNT_H_
#define WEIR_RUNTIME_JOBS_ACCOUNT_H_

#include <atomic>
#include <cstddef>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "lineage/key.h"
#include "memory/share.h"
#include "runtime/jobs/throttle.h"
#include "runtime/stats/stats.h"
#include "weir/future.h"
#include "weir/submit_options.h"
#include "weir/tenant.h"

namespace weir {

inline constexpr int kPriorities = 3;

// What all of a runtime's calls share. Thread-safe.
struct Intake {
  Intake(const QueueLimits& limits, Clock::duration patience);

  void AddTo(RuntimeStats& stats) const;

  const Clock::duration patience;  // Of its queues, and of its tenants'.
  // Futures that Defer() is waiting for, and leases that are waiting for other writers.
  std::atomic<int> obligations = 0;
  // From then on, no memory reaches users' code with what was in it.
  std::atomic<bool> has_tenants = false;
  std::deque<Throttle> queues;  // By priority.
  // Calls write the rest, and only read what is above.
  alignas(64) std::atomic<int64_t> requests = 0;
  std::atomic<int64_t> refused = 0;
  std::atomic<int64_t> cancelled = 0;
  std::atomic<int64_t> expired = 0;
  alignas(64) LatencyCounter latency;
  BatchCounter batch_sizes;
};

class Job;

// A tenant's, or the runtime's own. Thread-safe.
class Account {
 public:
  explicit Account(std::shared_ptr<Intake> intake);
  Account(std::shared_ptr<Intake> intake, TenantOptions options, size_t devices);

  bool is_tenant() const { return queue_.has_value(); }
  const TenantOptions& options() const { return options_; }
  Intake& intake() const { return *intake_; }

  // The key under which this account caches a value.
  Key Namespaced(Key key) const;
  // Null for the runtime's own.
  std::shared_ptr<Share> share(int device) const { return is_tenant() ? shares_[device] : nullptr; }

  // The throttles that a call must pass, in order.
  using Throttles = absl::InlinedVector<Throttle::Use, 3>;
  Throttles ThrottlesFor(Priority priority, bool materializes);
  absl::Status QuotaError(size_t needed, std::string_view purpose) const;

  // A tenant knows its unfinished jobs, so that closing it can cancel them.
  absl::Status Enroll(std::shared_ptr<Job> job);
  void Drop(const std::shared_ptr<Job>& job);
  void Close();
  absl::Status ClosedError() const;
  // As weir::CheckWanted(), or that error.
  absl::Status CheckWanted(const SubmitOptions& options) const {
    return closed_.stop_requested() ? ClosedError() : weir::CheckWanted(options);
  }
  const std::stop_token& closed() const { return closed_; }

 private:
  const std::shared_ptr<Intake> intake_;
  TenantOptions options_;
  Key salt_;
  std::vector<std::shared_ptr<Share>> shares_;
  std::array<Throttle::Load, kPriorities> loads_;  // In the runtime's queues.
  std::optional<Throttle> queue_;
  std::deque<Throttle> loops_;  // By priority. They keep Materialize from running far ahead.

  std::mutex mutex_;
  absl::flat_hash_set<std::shared_ptr<Job>> jobs_;  // Under that mutex.
  std::stop_source closing_;
  const std::stop_token closed_ = closing_.get_token();
};

}  // namespace weir

#endif  // WEIR_RUNTIME_JOBS_ACCOUNT_H_
