// What is inside a Runtime.

#ifndef WEIR_RUNTIME_RUNTIME_IMPL_H_
#define WEIR_RUNTIME_RUNTIME_IMPL_H_

#include <atomic>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "async/arena_executor.h"
#include "async/disposal.h"
#include "planner/loops.h"
#include "planner/methods.h"
#include "planner/options.h"
#include "runtime/interop/lease_desk.h"
#include "runtime/jobs/account.h"
#include "runtime/submit/placement.h"
#include "runtime/submit/request.h"
#include "weir/runtime.h"

namespace weir {

struct Runtime::Impl {
  // The device that they name, or else the first. Fails in a forked child too.
  absl::StatusOr<Destination*> DestinationFor(const SubmitOptions& options);
  // The devices that a request with these options may go to. Never none.
  absl::StatusOr<std::vector<Destination*>> CandidatesFor(const SubmitOptions& options);
  PlanOptions PlanOptionsFor(const Destination& destination, const Account& account) const;

  // In submitting.cc.
  std::vector<Future<HostMatrix>> Submit(absl::Span<const Matrix> matrices,
                                         const SubmitOptions& options,
                                         const std::shared_ptr<Account>& account,
                                         bool only_prepares = false);
  std::vector<Matrix> Materialize(absl::Span<const Matrix> matrices, const SubmitOptions& options,
                                  const std::shared_ptr<Account>& account);
  // For the runtime's own needs: materialises each result whole on DestinationFor(options), and
  // passes no throttle.
  LeaseDesk::Held Hold(absl::Span<const Matrix> results, const SubmitOptions& options);
  // Comes before any use of the matrices' keys. The watch is for a request that computes them.
  LoopWatch Settle(absl::Span<const Matrix> matrices, const Account& account,
                   bool has_leases = false);
  // Gives a loop's state stand-ins, if it is due for them.
  void CutLoop(const LoopWatch& loop, const SubmitOptions& options,
               std::shared_ptr<Account> account, Destination& destination);
  Future<void> Ready(const Matrix& materialized);

  void Shutdown(absl::Duration drain);

  PlanOptions plan_options;
  MethodHints hints;

  bool replays = true;
  std::string note;
  std::shared_ptr<ArenaExecutor> executor;
  std::shared_ptr<Disposal> disposal;
  std::shared_ptr<LeaseDesk> desk;
  std::shared_ptr<Intake> intake;
  std::shared_ptr<Account> own_account;
  std::deque<Destination> destinations;
  std::atomic<bool> is_shut_down = false;
  // Itself, in a forked child, where destroying it would wait for threads that are not there.
  std::shared_ptr<Impl> immortal;

 private:
  // Plans and admits `results`. `finish` gets each root in between, with where it will be. If that
  // is an error the request may be null.
  using Finish =
      absl::FunctionRef<void(size_t root, absl::StatusOr<StepInput> place, Request* request)>;
  void Start(absl::Span<const Matrix> results, const SubmitOptions& options, const JobPtr& job,
             Placement& placement, bool keeps_roots, Finish finish);
  StartedBranches StartBranches(const SubmitOptions& options, Job& job, Placement& placement);
  absl::StatusOr<Placement> Place(absl::Span<const Matrix> results, const SubmitOptions& options,
                                  const Account& account);
  absl::Status Open(Job& job, const SubmitOptions& options,
                    const absl::StatusOr<Placement>& placement, bool materializes);

  std::vector<Future<HostMatrix>> Expect(Job& job, size_t results) const;
  void StartSent(absl::Span<const Matrix> results, const SubmitOptions& options, const JobPtr& job,
                 Placement& placement);
  std::vector<Matrix> StartHeld(absl::Span<const Matrix> results, const SubmitOptions& options,
                                const JobPtr& job, Placement& placement);
  // Answers the job once they are all computed, or have failed.
  void AnswerWhenReady(absl::Span<const Matrix> materialized, JobPtr job);
  Future<void> AllReady(absl::Span<const Matrix> materialized);
};

// A Matrix with no inputs, whose value is `attachment`'s.
Matrix HeldMatrix(const Shape& shape, const Key& key, Anchors anchors, Attachment attachment,
                  std::shared_ptr<const void> payload = nullptr);

}  // namespace weir

#endif  // WEIR_RUNTIME_RUNTIME_IMPL_H_
