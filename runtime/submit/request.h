// One call's graph, from its nodes to steps that an actor can take.

#ifndef WEIR_RUNTIME_SUBMIT_REQUEST_H_
#define WEIR_RUNTIME_SUBMIT_REQUEST_H_

#include <memory>
#include <vector>

#include "absl/types/span.h"
#include "planner/plan.h"
#include "runtime/actor/kernel_step.h"
#include "runtime/submit/claimer.h"
#include "runtime/submit/destination.h"
#include "runtime/submit/submission.h"

namespace weir {

// Lives on the calling thread.
class Request {
 public:
  // Claims what exists, plans the rest, and starts compiling. Takes no lock for long.
  Request(Destination& destination, absl::Span<const NodePtr> roots, const PlanOptions& options,
          JobPtr job, const StartedBranches& branches, bool may_replay);

  // If so, it has one step, which answers for all the roots.
  bool is_routine() const { return routine_ != nullptr; }

  // Nothing unless it is a routine that can serve any request like it.
  std::optional<PackedRequest> Packed(const PlanSetting& setting) const;

  // False if it has failed already, or could never run.
  bool may_succeed(size_t root) const { return graph_.roots[root].ok(); }
  bool awaits_user() const;
  bool awaits_defer() const { return awaits_defer_; }

  // Sets aside what it is to hold of a tenant's quota, until Admit(). Requires commit_mutex, as
  // does the next.
  absl::Status ReserveQuota();

  // Registers the planned values, so that other requests share them, and makes their steps. What
  // another request has registered since the planning is claimed instead. The mutex must be held
  // until Admit().
  void Commit();

  // After Commit(): where a root's cells will be.
  absl::StatusOr<StepInput> Root(size_t index) const;
  // Sends them as one of the job's results.
  void Send(size_t root, StepInput place);
  // What a held matrix must keep of them. Its last claim is the one to wait for.
  Attachment Hold(size_t root, StepInput place);

  // A step of the caller's, which reads some of them.
  void AddStep(StepPtr step) { admission_.steps.push_back(std::move(step)); }
  void Admit();

  size_t new_input_bytes() const { return claimer_.new_input_bytes(); }

 private:
  void GiveUp(const absl::Status& cause);
  void MakeSteps(const Executable& executable, Executable::MakeKernel make);
  void MakeRoutineStep(RoutineCall call);
  bool UsesCache() const { return options_.reuse && job_->purpose() != Job::Purpose::kPrepare; }
  bool IsStillWanted(const PlanStep& step, const std::vector<bool>& is_needed);
  void CreateOutputs(const PlanStep& planned, KernelStep& step);
  StepInput InputAt(const PlanInput& place) const;
  size_t BytesToHold() const;
  // What must succeed, besides the vertex itself, before that is held. Mostly null.
  StepPtr StepAfter(int held) const;
  Attachment Charged(Attachment attachment);
  bool IsPrivate() const;

  Destination& destination_;
  ValueStore& store_;
  const PlanOptions options_;
  const JobPtr job_;
  const std::shared_ptr<Share>& share_;
  Admission admission_;
  Claimer claimer_;
  Graph graph_;

  bool awaits_defer_ = false;
  std::optional<Charge> reserved_;
  std::shared_ptr<Routine> routine_;
  bool is_as_written_ = false;        // Of a routine.
  std::shared_ptr<const Plan> plan_;  // Null if it is a routine, or if every root is an error.
  std::shared_ptr<const Trail> trail_after_;
  std::vector<std::shared_ptr<KernelStep>> steps_;  // One for each of the plan's.
  std::vector<std::pair<KernelStep*, size_t>>
      writers_;  // By vertex, with the output. Set by Commit().
};

}  // namespace weir

#endif  // WEIR_RUNTIME_SUBMIT_REQUEST_H_
