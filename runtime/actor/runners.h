// What a device's steps run on.

#ifndef WEIR_RUNTIME_ACTOR_RUNNERS_H_
#define WEIR_RUNTIME_ACTOR_RUNNERS_H_

#include <memory>
#include <utility>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "async/mailbox.h"
#include "runtime/actor/blocking_gate.h"
#include "runtime/actor/compute_streams.h"
#include "runtime/actor/replay_lanes.h"
#include "runtime/actor/step.h"

namespace weir {

// Threads, each with a stream, for steps that wait. Owned by a device's actor. They are made as
// needed, and a few are kept. Every step must have ended before it is destroyed.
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

// Owned by a device's actor. A step takes its runner before it asks for its lease, so that its
// blocks can suit the stream, and keeps it until its work has ended.
class Runners {
 public:
  Runners(Device& device, Mailbox& actor, Timelines& timelines, Meter& meter, BlockingGate& gate,
          ComputeStreams streams, bool may_capture)
      : streams_(std::move(streams)),
        lanes_(device, actor, timelines, meter, may_capture),
        threads_(device, actor),
        gate_(gate) {}

  ComputeStreams& streams() { return streams_; }
  ReplayLanes& lanes() { return lanes_; }
  BlockingGate& gate() { return gate_; }
  BlockingPool& threads() { return threads_; }

  // Whether one is free. If no lane is, one that is only keeping its lease is recalled.
  bool Seek(Runner runner, Priority priority, bool is_short) {
    if (runner == Runner::kStream) return streams_.has_slot(priority, is_short);
    if (runner == Runner::kThread) return gate_.is_open();
    if (lanes_.has_free({priority, is_short})) return true;
    lanes_.RecallOne({priority, is_short});
    return false;
  }

  // Gives the runner's timeline, or kNoStream. A lane may ask for more scratch than its step.
  int Take(Step& step, LeaseRequest& needs, size_t budget) {
    if (step.runner == Runner::kLane) {
      needs.scratch_bytes = lanes_.ScratchFor(step, needs.scratch_bytes, budget);
      return lanes_.line(step.lane = lanes_.Take({step.priority, step.is_short}));
    }
    if (step.runner == Runner::kThread) gate_.Enter();
    if (step.runner == Runner::kThread || !step.NeedsRunner(streams_)) return kNoStream;
    // A step follows the input that was last launched on a stream, so that a chain needs no event.
    std::optional<int> followed;
    for (size_t i = 0; i < step.inputs.size() && !followed.has_value(); ++i)
      followed = streams_.StreamEndingWith(*step.inputs[i].value, step.priority);
    step.slot = streams_.Take(step.priority, step.is_short, step.seconds, followed);
    step.is_short &= !streams_.is_behind_long(*step.slot);
    return step.slot->line;
  }

  void Give(Step& step) {
    if (step.slot.has_value()) streams_.Give(*std::exchange(step.slot, std::nullopt));
    if (step.runner == Runner::kLane) lanes_.Give(step.lane);
    if (step.runner == Runner::kThread) gate_.Leave();
  }

 private:
  ComputeStreams streams_;
  ReplayLanes lanes_;
  BlockingPool threads_;
  BlockingGate& gate_;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_ACTOR_RUNNERS_H_
