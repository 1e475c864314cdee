#include "runtime/actor/routine_step.h"

#include "base/status.h"
#include "runtime/actor/scheduler.h"

namespace weir {

double RoutineStep::EstimateSeconds(const ActorParts& parts) const {
  return TypicalSeconds(parts.device.rates(), call_.routine->effort());
}

absl::StatusOr<LeaseRequest> RoutineStep::Needs(const StreamContext& context, size_t budget) {
  absl::StatusOr<LeaseRequest> needs = Step::Needs(context, budget);
  WEIR_ASSIGN_OR_RETURN(needs->scratch_bytes, call_.routine->ScratchBytes(context, budget));
  return needs;
}

void RoutineStep::Start(Scheduler& scheduler, const StepPtr& self, Lease lease) {
  Meter& meter = scheduler.parts().meter;
  if (lease.allocations() > 0)
    meter.Add(job->label(), call_.routine->shares().Parts()[0].name,
              {.allocations = lease.allocations()});
  Routine::Places places = {.scratch = static_cast<char*>(lease.scratch()),
                            .scratch_bytes = lease.scratch_bytes()};
  places.leased.reserve(inputs.size());
  for (const StepInput& input : inputs) places.leased.push_back(input.view().data);
  Events after = lease.Prerequisites(kNoStream);
  // A direct call would not be traced, and would have users' tasks destroyed on the lane.
  const bool may_keep_lease = !meter.is_tracing() && call_.tasks.empty();
  ReplayLanes& lanes = scheduler.runners().lanes();
  lanes.Run(self, std::move(places), std::move(after), may_keep_lease,
            [this, &scheduler, &lanes, self,
             lease = std::move(lease)](ReplayLane::Outcome& outcome) mutable {
              failures_ = std::move(outcome.failures);
              if (failures_.empty()) lease.ReserveScratch(lanes.line(lane));
              scheduler.Finish(self,
                               {{}, outcome.health, lanes.name(lane), outcome.start, outcome.end});
            });
}

void RoutineStep::Finish(const ActorParts& parts) {
  const absl::Status& health = parts.timelines.health();
  for (const auto& [failed, failure] : failures_) failed->Fail(health.ok() ? failure : health);
  if (const absl::Status failure = Failure(); !failure.ok()) job->Fail(failure);
  if (!call_.tasks.empty()) parts.disposal.Execute([tasks = std::move(call_.tasks)] {});
}

}  // namespace weir
