// Threads, each with a stream, for steps that wait.

#ifndef WEIR_RUNTIME_ACTOR_BLOCKING_POOL_H_
#define WEIR_RUNTIME_ACTOR_BLOCKING_POOL_H_

#include <memory>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "async/mailbox.h"
#include "runtime/actor/step.h"

namespace weir {

// Owned by a device's actor. Threads are made as needed, and a few are kept. Every step must have
// ended before it is destroyed.
class BlockingPool {
 public:
  // It has `pinned` memory for one verdict, and must wait for what it enqueues.
  using Work = absl::AnyInvocable<absl::Status(Stream&, void* pinned)>;
  using Done = absl::AnyInvocable<void(const StepEnd&)>;

  BlockingPool(Device& device, Mailbox& actor);
  ~BlockingPool();

  // Runs `work` on a thread, and then `done` on the actor.
  void Run(bool needs_libraries, Work work, Done done);

 private:
  struct Thread;

  void Return(std::unique_ptr<Thread> thread);
  absl::Status RunOn(Thread& thread, bool needs_libraries, Work work);

  Device& device_;
  Mailbox& actor_;
  std::vector<std::unique_ptr<Thread>> idle_;
  size_t threads_made_ = 0;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_ACTOR_BLOCKING_POOL_H_
