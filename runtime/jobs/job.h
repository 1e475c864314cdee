// One call of Submit, Materialize or Acquire, from its arrival to its last result.

#ifndef WEIR_RUNTIME_JOBS_JOB_H_
#define WEIR_RUNTIME_JOBS_JOB_H_

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/container/fixed_array.h"
#include "absl/container/inlined_vector.h"
#include "absl/functional/any_invocable.h"
#include "absl/types/span.h"
#include "async/spin.h"
#include "device/device.h"
#include "lineage/value.h"
#include "runtime/jobs/account.h"
#include "runtime/jobs/backlog.h"
#include "weir/future.h"
#include "weir/host_matrix.h"

namespace weir {

struct Step;

// Own it by shared_ptr. Any thread may answer or cancel it, and the first outcome of each result
// stands. It leaves its throttles before its last result can be seen.
class Job : public std::enable_shared_from_this<Job> {
 public:
  // Only the actor that it is admitted to touches this.
  struct Work {
    uint64_t number = 0;  // Counts the device's requests from 1. 0 until it is admitted.
    bool has_launched = false;
    bool is_withdrawn = false;
    size_t live_steps = 0;
    int size_class = 0;  // See SizeClassOf().
    // Only if it can be cancelled: its steps, and the unlaunched values that it is to hold.
    std::vector<std::weak_ptr<Step>> steps;
    std::vector<std::weak_ptr<Value>> roots;
  };
  enum class Purpose : uint8_t {
    kResults,
    kPrepare,  // It is planned as a request for the results would be, but bypasses the reuse cache.
    kHostRead,  // A result that is on the host may be lent where it is.
    kBatch,     // It does the work of other jobs, which have passed the throttles.
  };
  using Arrivals = absl::InlinedVector<Clock::time_point, 1>;

  // Has the actor skip what only this job needs.
  using Withdraw = std::function<void(std::shared_ptr<Job>)>;

  Job(std::shared_ptr<Account> account, const SubmitOptions& options, size_t results,
      Booking booking = {});

  // A job with one result, for work that this one needs on `device`. It passes no throttle, and is
  // not counted as a call.
  std::shared_ptr<Job> MakeHelper(int device, Withdraw withdraw, Booking booking = {}) const;
  // Cancels `helper` when this job ends, which skips what no other request needs of it.
  void Lead(const std::shared_ptr<Job>& helper);

  // Has `at_end` run before the last result can be seen, on the thread that gives it, unless the
  // job has ended. It may be called once.
  bool TryRunningAtEnd(absl::AnyInvocable<void()> at_end);

  // For the caller, in this order. Each result that it does not ask for is only counted.
  Future<HostMatrix> Expect(size_t result, std::shared_ptr<Executor> executor);
  // In place of that: all the results, or the error of the first that failed.
  Future<std::vector<HostMatrix>> ExpectAll(std::shared_ptr<Executor> executor);
  bool may_be_cancelled(const SubmitOptions& options) const {
    return options.stop.stop_possible() || deadline_.has_value() || account_->is_tenant();
  }
  // Passes the throttles, and starts to watch for cancellation. An error has failed the job.
  absl::Status Open(const SubmitOptions& options, bool materializes, Withdraw withdraw,
                    absl::FunctionRef<bool()> would_be_held_up);

  // In place of that, for work that the runtime adds to a call: it is cancelled as the call would
  // be, but passes no throttle and is not counted.
  void OpenForRuntime(const SubmitOptions& options, int device, Withdraw withdraw);
  // The caller sets these before it is admitted, and any thread may read them after that. Its
  // values count against the share, and its steps wait for the event. Either may be null.
  const std::shared_ptr<Share>& share() const { return share_; }
  void set_share(std::shared_ptr<Share> share) { share_ = std::move(share); }
  const ForeignEventPtr& caller_event() const { return caller_event_; }
  void set_caller_event(ForeignEventPtr event) { caller_event_ = std::move(event); }

  Purpose purpose() const { return purpose_; }
  void set_purpose(Purpose purpose, const Arrivals& served) {
    purpose_ = purpose;
    served_ = served;
  }
  // Whether memory must be cleared before users' code can read it.
  bool must_clear() const { return account_->intake().has_tenants; }

  void AddBytes(size_t bytes);
  // See Throttle.
  void NoteHeldUp(bool only_for_loops = false);

  void Answer(size_t result, Result<HostMatrix> outcome);
  // Fails every result that is open.
  void Fail(const absl::Status& status);
  // The same for one that was never opened, which is counted by its cause.
  void Refuse(const absl::Status& status);
  // The same, and has its work withdrawn. Does nothing once it is finished.
  void Cancel(const absl::Status& status);

  bool can_be_cancelled() const { return withdraw_ != nullptr; }
  // Whether it has been handed to an actor.
  bool was_admitted() const { return was_admitted_; }
  void NoteAdmitted() { was_admitted_ = true; }
  bool is_finished() const { return open_results_ == 0; }
  // Null unless it has been cancelled.
  const absl::Status* cancellation() const { return is_cancelled_ ? &cancellation_ : nullptr; }

  const Account& account() const { return *account_; }

  bool is_helper() const { return is_helper_; }
  Priority priority() const { return priority_; }
  const std::string& label() const { return label_; }
  Clock::time_point arrival() const { return arrival_; }
  // Of the calls that it stands for: its own, those of a batch, or none.
  absl::Span<const Clock::time_point> arrivals() const {
    return is_helper_ ? absl::MakeConstSpan(served_) : absl::MakeConstSpan(&arrival_, 1);
  }
  const std::optional<Clock::time_point>& deadline() const { return deadline_; }
  double due() const { return booking_.due(); }
  Work& work() { return work_; }

 private:
  struct Slot {
    std::atomic<bool> is_taken = false;
    Promise<HostMatrix> promise;
    Result<HostMatrix> outcome;  // While it waits for the others.
  };

  absl::Status Enter(const SubmitOptions& options, bool materializes,
                     absl::FunctionRef<bool()> would_be_held_up);
  void WatchStop(const SubmitOptions& options);
  void Count(const absl::Status& cut_short) const;
  void Finish();
  Result<std::vector<HostMatrix>> TakeOutcomes();

  const std::shared_ptr<Account> account_;
  const Priority priority_;
  const std::string label_;
  const Clock::time_point arrival_ = Clock::now();
  std::optional<Clock::time_point> deadline_;

  absl::FixedArray<Slot, 2> slots_;
  std::optional<Promise<std::vector<HostMatrix>>> all_;
  std::atomic<size_t> open_results_;
  std::atomic<bool> is_cut_short_ = false;
  std::atomic<bool> is_cancelled_ = false;
  absl::Status cancellation_;  // Written by whoever cuts it short, before `is_cancelled_`.
  Booking booking_;            // Ended by whoever gives the last result.
  std::atomic<bool> was_admitted_ = false;
  Work work_;

  std::mutex mutex_;              // For these five, once it is open.
  Account::Throttles throttles_;  // Those that it has entered.
  size_t bytes_ = 0;
  absl::AnyInvocable<void()> at_end_;
  std::vector<std::weak_ptr<Job>> helpers_;
  bool has_ended_ = false;

  // Only the caller writes the rest, and each before any other thread reads it.
  bool is_helper_ = false;
  Purpose purpose_ = Purpose::kResults;
  Arrivals served_;
  std::shared_ptr<Share> share_;
  ForeignEventPtr caller_event_;
  std::shared_ptr<std::atomic<int>> threads_calls_;  // Of Materialize, if it is one of them.
  Withdraw withdraw_;
  std::optional<std::stop_callback<std::function<void()>>> on_stop_;
};

using JobPtr = std::shared_ptr<Job>;

}  // namespace weir

#endif  // WEIR_RUNTIME_JOBS_JOB_H_
