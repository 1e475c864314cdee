// How a job that has a device is planned and admitted, and how its results are awaited.

#ifndef WEIR_RUNTIME_SUBMIT_STARTER_H_
#define WEIR_RUNTIME_SUBMIT_STARTER_H_

#include <deque>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "planner/options.h"
#include "runtime/jobs/account.h"
#include "runtime/submit/placement.h"
#include "runtime/submit/request.h"

namespace weir {

using Answers = std::vector<Future<HostMatrix>>;

// Thread-safe. Every matrix that it is given must be settled.
class Starter {
 public:
  // What is to become of a request's results.
  enum class Roots : uint8_t { kSent, kHeld, kRead };

  // `plan` and `destinations` must outlive it.
  Starter(const PlanOptions& plan, bool replays, std::shared_ptr<Executor> executor,
          std::deque<Destination>& destinations)
      : plan_(plan),
        replays_(replays),
        executor_(std::move(executor)),
        destinations_(destinations) {}

  PlanOptions PlanOptionsFor(const Destination& destination, const Account& account) const;
  // The same for a call that may be cancelled. Its arguments must outlive the result.
  PlanOptions PlanOptionsFor(const Destination& destination, const Account& account,
                             const SubmitOptions& options) const;

  // Plans and admits `results`. Unless they are a routine, or there is an error, it calls `finish`
  // in between, for whatever is to become of the roots.
  absl::Status Start(absl::Span<const Matrix> results, const SubmitOptions& options,
                     const JobPtr& job, Placement& placement, Roots use,
                     absl::FunctionRef<void(Request&)> finish,
                     std::optional<PackedRequest>* packed = nullptr);

  // For results that go to the host, in this order.
  Answers Expect(Job& job, size_t results) const;
  void StartSent(absl::Span<const Matrix> results, const SubmitOptions& options, const JobPtr& job,
                 Placement& placement, std::optional<PackedRequest>* packed = nullptr);

  // For results that are held.
  std::vector<Matrix> StartHeld(absl::Span<const Matrix> results, const SubmitOptions& options,
                                const JobPtr& job, Placement& placement);
  // A matrix that fails keeps none of its panels, nor a sparse value that was past its quota.
  void ReleaseIfFailed(const Matrix& held, ValueStore& store);
  // Answers the job once they are all computed, or have failed.
  void AnswerWhenReady(absl::Span<const Matrix> materialized, JobPtr job);
  Future<void> AllReady(absl::Span<const Matrix> materialized);
  Future<void> Ready(const Matrix& materialized);

 private:
  StartedBranches StartBranches(const SubmitOptions& options, Job& job, Placement& placement);

  const PlanOptions& plan_;
  const bool replays_;
  const std::shared_ptr<Executor> executor_;
  std::deque<Destination>& destinations_;
};

// What a plan may count on, beside users' leases.
size_t PlannedBudget(const Destination& destination);

// A Matrix with no inputs, whose value is `attachment`'s.
Matrix HeldMatrix(const Shape& shape, const Key& key, Anchors anchors, Attachment attachment,
                  std::shared_ptr<const void> payload = nullptr);

}  // namespace weir

#endif  // WEIR_RUNTIME_SUBMIT_STARTER_H_
