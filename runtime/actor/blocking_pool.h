// Threads, each with a stream, for steps that wait.

#ifndef WEIR_RUNTIME_ACTOR_BLOCKING_POOL_H_
#define WEIR_RUNTIME_ACTOR_BLOCKING_POOL_H_

#include <memory>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "async/mailbox.h"
#include "memory/timelines.h"
#include "runtime/actor/step.h"

namespace weir {

// Owned by a device's actor. Threads are made as needed, and a few are kept. Every step must have
// ended before it is destroyed.
class BlockingPool {
 public:
  using Done = absl::AnyInvocable<void(
      const absl::Status& outcome, const absl::Status& device_health, const std::string& thread)>;

  BlockingPool(Device& device, Mailbox& actor);
  ~BlockingPool();

  // Runs a bound step after `events`. `done` gets its outcome on the actor, once the step's stream
  // has passed it.
  void Run(Step& step, Events after, Done done);

 private:
  struct Thread;

  void Return(std::unique_ptr<Thread> thread);
  absl::Status RunOn(Thread& thread, Step& step, const Events& after);

  Device& device_;
  Mailbox& actor_;
  std::vector<std::unique_ptr<Thread>> idle_;
  size_t threads_made_ = 0;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_ACTOR_BLOCKING_POOL_H_
