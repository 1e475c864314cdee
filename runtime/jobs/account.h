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
#include "runtime/stats/stats.h"
#include "weir/future.h"
#include "weir/submit_options.h"
#include "weir/tenant.h"

namespace weir {

// A bound on unfinished calls, and on their bytes. Thread-safe.
class Throttle {
 public:
  struct Limits {
    std::string name;  // For errors.
    size_t calls;
    size_t bytes;
    WhenFull when_full;
    // A thread with no unfinished call of Materialize does not wait. Other threads' calls may be
    // waiting for what it does next, such as its part in a collective.
    bool is_for_loops = false;
  };

  explicit Throttle(Limits limits) : limits_(std::move(limits)) {}

  // Counts a call, unless it gives an error. Where it would wait and may not, it counts the call.
  // It stops waiting if `closed` is requested, too.
  absl::Status Enter(const SubmitOptions& options, const std::stop_token& closed,
                     const std::atomic<int>& threads_calls);
  void AddBytes(size_t bytes) { bytes_ += bytes; }
  void Leave(size_t bytes);

  size_t calls() const { return calls_; }

 private:
  bool TryEnter();
  void Wake();

  const Limits limits_;
  std::atomic<size_t> calls_ = 0;
  std::atomic<size_t> bytes_ = 0;
  std::atomic<bool> has_waiters_ = false;
  std::mutex mutex_;
  std::vector<Promise<void>> waiting_;  // Under that mutex.
};

// An error if the request has been stopped, or is past its deadline.
absl::Status CheckWanted(const SubmitOptions& options);
absl::Status StoppedError();
absl::Status DeadlineError();

inline constexpr int kPriorities = 3;

// What all of a runtime's calls share. Thread-safe.
struct Intake {
  explicit Intake(const QueueLimits& limits);

  void AddTo(RuntimeStats& stats) const;

  std::deque<Throttle> queues;  // By priority.
  std::atomic<int64_t> requests = 0;
  std::atomic<int64_t> refused = 0;
  std::atomic<int64_t> cancelled = 0;
  std::atomic<int64_t> expired = 0;
  LatencyCounter latency;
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
  absl::InlinedVector<Throttle*, 3> ThrottlesFor(Priority priority, bool materializes);

  // A tenant knows its unfinished jobs, so that closing it can cancel them.
  absl::Status Enroll(std::shared_ptr<Job> job);
  void Drop(const std::shared_ptr<Job>& job);
  void Close();
  absl::Status ClosedError() const;
  const std::stop_token& closed() const { return closed_; }

 private:
  const std::shared_ptr<Intake> intake_;
  TenantOptions options_;
  Key salt_;
  std::vector<std::shared_ptr<Share>> shares_;
  std::optional<Throttle> queue_;
  std::deque<Throttle> loops_;  // By priority. They keep Materialize from running far ahead.

  std::mutex mutex_;
  absl::flat_hash_set<std::shared_ptr<Job>> jobs_;  // Under that mutex.
  std::stop_source closing_;
  const std::stop_token closed_ = closing_.get_token();
};

}  // namespace weir

#endif  // WEIR_RUNTIME_JOBS_ACCOUNT_H_
