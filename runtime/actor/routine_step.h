// A step that runs a whole request, as a routine.

#ifndef WEIR_RUNTIME_ACTOR_ROUTINE_STEP_H_
#define WEIR_RUNTIME_ACTOR_ROUTINE_STEP_H_

#include <string>
#include <utility>
#include <vector>

#include "runtime/actor/step.h"
#include "runtime/executable/routine.h"

namespace weir {

// Its inputs are those that the routine leases, and it has no outputs: its lane answers the job.
class RoutineStep final : public Step {
 public:
  RoutineStep(JobPtr job, RoutineCall call)
      : Step(std::move(job), Runner::kLane), call_(std::move(call)) {}

  // Null if `step` is of another kind.
  static const RoutineStep* From(const Step& step) {
    return step.runner == Runner::kLane ? static_cast<const RoutineStep*>(&step) : nullptr;
  }

  // Its lane reads this too.
  const RoutineCall& call() const { return call_; }

  const std::string& name() const override { return call_.routine->name(); }
  double EstimateSeconds(const ActorParts& parts) const override;
  // A routine names the kernel that failed by itself.
  absl::Status Blame(const absl::Status& failure) const override { return failure; }
  absl::StatusOr<LeaseRequest> Needs(const StreamContext& context, size_t budget) override;
  void Start(Scheduler& scheduler, const StepPtr& self, Lease lease) override;
  void Skip() override { call_.staged.clear(); }
  void Finish(const ActorParts& parts) override;

 private:
  RoutineCall call_;
  // Of its own job, and of those that its lane ran under the same lease.
  std::vector<std::pair<JobPtr, absl::Status>> failures_;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_ACTOR_ROUTINE_STEP_H_
