// Takes steps from arrival to their verdicts.

#ifndef WEIR_RUNTIME_ACTOR_SCHEDULER_H_
#define WEIR_RUNTIME_ACTOR_SCHEDULER_H_

#include <deque>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "runtime/actor/lease_step.h"
#include "runtime/actor/runners.h"
#include "runtime/actor/settler.h"
#include "runtime/actor/step.h"
#include "runtime/actor/step_queues.h"

namespace weir {

// What a caller hands to an actor.
struct Admission {
  JobPtr job;  // Null if all was found in the cache.
  std::vector<StepPtr> steps;
  Values hits;   // What it found in the cache.
  Values roots;  // What it is to hold.
  // Ended by the actor, once it has counted the steps among their inputs' readers.
  std::vector<Demand> demands;
};

// Owned by a device's actor. It knows no kind of step. A step is
//   waiting   for its caller's stream, for what its kind needs, and for its inputs,
//   ready     for a runner. If its tenant's quota has no room, it is then held back,
//   leasing   with its runner, until its memory is granted. If blocking tasks hold that, it is
//             parked without the runner, and is then ready again,
//   running   its work, and
//   launched  once its readers may follow it. That is no later than the end of its work.
// After both, and once its inputs are settled, its outputs are settled and it tells its job. It may
// fail or be withdrawn at any point before it runs, and is then concluded at once.
class Scheduler {
 public:
  // `patience` is as in ParkedSteps.
  Scheduler(const ActorParts& parts, Runners& runners, Clock::duration patience)
      : parts_(parts), runners_(runners), parked_(patience) {}

  // For the actor.

  void Admit(Admission admission);
  // Skips the unlaunched steps that only cancelled jobs need.
  void Withdraw(Job& cancelled);
  // Does a bounded amount of work, and says whether there was any.
  bool Work();
  // From now on, steps fail instead of launching. The first reason stays.
  void Abort(const absl::Status& reason);
  // The same, and the leases that users have not ended fail too.
  void Stop(const absl::Status& reason);
  // When Work() must be called even if nothing happens.
  std::optional<Clock::time_point> deadline() const;
  // Whether some request that it was given has yet to be counted.
  bool is_admitting() const { return !entering_.empty(); }
  // Leases that only read do not count.
  bool idle() const {
    return !is_admitting() && settler_.live_steps() == leases_.readers() && parts_.cache.idle();
  }

  // For steps.

  const ActorParts& parts() const { return parts_; }
  Runners& runners() const { return runners_; }
  // Those that wait for a message which may never come. One that is skipped is taken out.
  absl::flat_hash_set<StepPtr>& suspended() { return suspended_; }
  LiveLeases& leases() { return leases_; }
  const absl::Status& aborted() const { return aborted_; }
  void AwaitCaller(CallerWaits::Wait wait);
  // Skips the step if there is an obstacle, or no reason to run it, and says whether it is left.
  bool MayRun(const StepPtr& step, const absl::Status& obstacle);
  // It is ready once its inputs are.
  void Advance(StepPtr step);
  void MarkLaunched(Step& step, bool is_doubtful) { settler_.MarkLaunched(step, is_doubtful); }
  // Every step that has run ends here.
  void Finish(const StepPtr& step, const StepEnd& end);

 private:
  // A wide request's steps are counted a few at a time, and later requests queue behind it unless
  // they depend on nothing.
  struct Entry {
    Admission admission;
    uint64_t number = 0;
    size_t counted = 0;
    double seconds = 0;
  };

  // False if steps are left. Otherwise it has opened the request.
  bool Enter(Entry& entry);
  void Open(Admission admission);
  void NoteReader(Value& value, Priority priority);
  void CountReads(const StepPtr& step);
  void Arrive(StepPtr step);
  void AwaitCallerFor(const JobPtr& job, std::vector<StepPtr> steps);
  bool TryWithdraw(Step& step);
  bool HasMet(const Step& step, Value& input) const;
  bool StartNext();
  // As MayRun(), but it parks a step whose obstacle is Unavailable.
  bool MayStart(const StepPtr& step, const absl::Status& obstacle);
  void Run(const StepPtr& step, Result<Lease> lease);
  void Unpark(uint64_t ended_order);

  const ActorParts parts_;
  Runners& runners_;
  Quotas quotas_;
  Settler settler_{parts_, quotas_};
  std::deque<Entry> entering_;
  std::deque<StepPtr> arriving_;  // Of wide requests.
  LiveLeases leases_;
  CallerWaits caller_waits_;
  absl::flat_hash_set<StepPtr> suspended_;
  ReadySteps ready_;
  ParkedSteps parked_;
  Deadlines deadlines_;
  absl::Status aborted_;
  uint64_t arrivals_ = 0;
  uint64_t requests_ = 0;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_ACTOR_SCHEDULER_H_
