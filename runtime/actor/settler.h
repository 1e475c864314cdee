// Passes on what becomes of each step: to its outputs, their readers and its job.

#ifndef WEIR_RUNTIME_ACTOR_SETTLER_H_
#define WEIR_RUNTIME_ACTOR_SETTLER_H_

#include "lineage/value_store.h"
#include "memory/residency.h"
#include "runtime/actor/cache_keeper.h"
#include "runtime/actor/meter.h"
#include "runtime/actor/quotas.h"
#include "runtime/actor/step.h"

namespace weir {

// What the scheduler and the steps use of their actor.
struct ActorParts {
  Device& device;
  Mailbox& mailbox;
  Timelines& timelines;
  Transfers& transfers;
  Tiers& tiers;
  Residency& residency;
  ValueStore& store;
  CacheKeeper& cache;
  Meter& meter;
  Executor& disposal;  // Destroys what may be slow to destroy, or may run users' code.
  size_t budget;
};

// Owned by a device's actor. It alone changes a value's stage. A step is live from when it is
// counted here until it is concluded.
class Settler {
 public:
  Settler(const ActorParts& parts, Quotas& quotas) : parts_(parts), quotas_(quotas) {}

  // Calls `callback` once `value` is settled.
  static void WhenSettled(Value& value, absl::AnyInvocable<void()> callback);

  // A tenant that closes waits for its steps, but not for those that still wait for Defer().
  void Count(Step& step);
  void NoteStart(Step& step);
  int64_t live_steps() const { return live_steps_; }

  // Lets go of the step's operands, and lets the readers of its outputs follow it.
  void MarkLaunched(Step& step, bool is_doubtful);
  // For a launched step that has its status: concludes it once its inputs are settled.
  void Settle(const StepPtr& step);
  // Settles its outputs, and has it finish.
  void Conclude(Step& step);

  // Calls back one of those who waited for a value, and says whether there was one. They are not
  // called at once, so that chains never recurse.
  bool RunOneDue();

 private:
  void MakeDue(Value::Callbacks& callbacks) { due_.splice(due_.end(), callbacks); }

  const ActorParts& parts_;
  Quotas& quotas_;
  Value::Callbacks due_;
  int64_t live_steps_ = 0;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_ACTOR_SETTLER_H_
