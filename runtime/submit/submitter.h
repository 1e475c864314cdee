// How a call becomes a job that has a device.

#ifndef WEIR_RUNTIME_SUBMIT_SUBMITTER_H_
#define WEIR_RUNTIME_SUBMIT_SUBMITTER_H_

#include <atomic>
#include <deque>
#include <memory>
#include <vector>

#include "async/disposal.h"
#include "async/thread_pool.h"
#include "planner/loops.h"
#include "planner/methods.h"
#include "planner/options.h"
#include "runtime/jobs/account.h"
#include "runtime/submit/feasibility.h"
#include "runtime/submit/loop_cutter.h"
#include "runtime/submit/starter.h"

namespace weir {

using AllAnswers = Future<std::vector<HostMatrix>>;

// A request whose routine is known, in its setting.
struct BoundCall {
  Destination* destination;
  RoutineCall call;
  StepInputs inputs;
};

// A runtime's devices, and the one way in which work reaches them. Thread-safe: a call runs on its
// caller's thread, and callers meet only at a device's commit mutex.
class Submitter {
 public:
  struct Options {
    PlanOptions plan;
    bool replays = true;
    QueueLimits queue;
    Clock::duration patience{};  // For what waits for users.
    std::shared_ptr<ThreadPool> executor;
    std::shared_ptr<Disposal> disposal;
  };

  struct Held {
    std::vector<Matrix> matrices;
    Future<void> ready;
  };

  Submitter(Options options, std::deque<Destination> destinations);

  const Options& options() const { return options_; }
  const std::shared_ptr<Account>& own_account() const { return own_account_; }
  std::shared_ptr<Account> OpenAccount(TenantOptions tenant) const;

  std::deque<Destination>& destinations() { return destinations_; }
  // The device that they name, or else the first. Fails in a forked child too.
  absl::StatusOr<Destination*> DestinationFor(const SubmitOptions& options);
  // The devices that a request with these options may go to. Never none.
  absl::StatusOr<std::vector<Destination*>> CandidatesFor(const SubmitOptions& options);
  PlanOptions PlanOptionsFor(const Destination& destination, const Account& account) const {
    return starter_.PlanOptionsFor(destination, account);
  }

  // Nothing if the request's device is still to be chosen, or if it follows a caller's stream.
  std::optional<PlanSetting> SettingOf(const Submission& submission);

  // If `packed` is not null, and the request has a setting, that gets what Request::Packed() gives.
  Answers Submit(absl::Span<const Matrix> matrices, const Submission& submission,
                 std::optional<PackedRequest>* packed = nullptr);
  Answers Replay(BoundCall bound, const Submission& submission);
  // The same as the work of a job that is open.
  static void Replay(BoundCall bound, const JobPtr& job);
  // For a job whose work another will do. The actor knows nothing else of it.
  static void WatchDeadline(const JobPtr& job, Destination& destination);
  Answers Expect(Job& job, size_t results) const { return starter_.Expect(job, results); }
  std::vector<Matrix> Materialize(absl::Span<const Matrix> matrices, const SubmitOptions& options,
                                  const std::shared_ptr<Account>& account);
  // For the runtime's own needs: materialises each result whole on DestinationFor(options), and
  // passes no throttle.
  Held Hold(absl::Span<const Matrix> results, const SubmitOptions& options);
  Future<void> Ready(const Matrix& materialized) { return starter_.Ready(materialized); }

  // A job with one result, which has passed the runtime's queue, for a step that is to come.
  absl::StatusOr<JobPtr> OpenJob(absl::FunctionRef<bool()> would_be_held_up);
  // Computes `operands` whole on that device, and admits the step that `make` builds on them. That
  // is called under the commit mutex, and not at all if there is an error.
  absl::Status StartStep(absl::Span<const Matrix> operands, const JobPtr& job,
                         Destination& destination,
                         absl::FunctionRef<StepPtr(std::vector<StepInput>)> make);

  // For a caller that is about to use the matrices' keys, and does not submit them.
  void SettleKeys(absl::Span<const Matrix> matrices, const SubmitOptions& options) {
    loops_.Cut(*Settle(matrices, {}, *own_account_), options, own_account_,
               *DestinationFor(options).value_or(&destinations_.front()));
  }
  // As weir::SettledCopies, which leaves `matrix` as it is.
  std::vector<Matrix> SettledCopiesOf(const Matrix& matrix) {
    return SettledCopies(matrix, options_.plan, hints_);
  }

  // From now on users' calls fail. Batches of earlier ones still run.
  void RefuseCalls() { is_shut_down_ = true; }
  bool is_shut_down() const { return is_shut_down_; }
  // Then: gives the unfinished calls until `end`, cancels what is left, and stops the actors.
  void Stop(absl::Time end);

 private:
  // Comes before any use of the matrices' keys. The watch is for a request that computes them.
  // It fails only if the request is no longer wanted.
  absl::StatusOr<LoopWatch> Settle(absl::Span<const Matrix> matrices, const SubmitOptions& options,
                                   const Account& account, bool has_leases = false);
  absl::StatusOr<Placement> Place(absl::Span<const Matrix> results, const SubmitOptions& options,
                                  const Account& account,
                                  Job::Purpose purpose = Job::Purpose::kResults);
  absl::Status Open(Job& job, const SubmitOptions& options,
                    const absl::StatusOr<Placement>& placement, absl::Span<const Matrix> results,
                    bool materializes);

  Options options_;  // Constant once it is constructed.
  MethodHints hints_;
  const std::shared_ptr<Intake> intake_;
  const std::shared_ptr<Account> own_account_;
  std::deque<Destination> destinations_;
  Starter starter_;
  LoopCutter loops_;
  Room room_;  // Constant once it is constructed.
  std::atomic<bool> is_shut_down_ = false;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_SUBMIT_SUBMITTER_H_
