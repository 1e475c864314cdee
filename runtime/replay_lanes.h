// The threads that run routines. One thread cannot launch as many as a GPU can run.

#ifndef WEIR_RUNTIME_REPLAY_LANES_H_
#define WEIR_RUNTIME_REPLAY_LANES_H_

#include <memory>
#include <string>
#include <vector>

#include "async/mailbox.h"
#include "device/device.h"
#include "memory/timelines.h"
#include "runtime/step.h"

namespace weir {

// Owned by a device's actor. A lane has a thread, a stream, pinned memory and the recordings that
// it has made, all from its first use. It runs one routine at a time, to its end, and answers the
// callers itself. It decides nothing, and shares nothing with the actor but its mailbox.
class ReplayLanes {
 public:
  struct Outcome {
    absl::Status status;  // If it is OK, the lane answers the job.
    absl::Status health;  // Of the device.
    bool was_replayed = false;
    Clock::time_point start, end;
  };
  using Done = absl::AnyInvocable<void(const Outcome&)>;

  ReplayLanes(Device& device, Mailbox& actor, Timelines& timelines);
  ~ReplayLanes();

  bool has_free(Priority priority) const { return FirstFree(priority) < lanes_.size(); }
  size_t Take(Priority priority);
  void Give(size_t lane);

  // It has no tickets. The number only tells the block pool which lane is asking.
  int line(size_t lane) const;
  const std::string& name(size_t lane) const;

  // Runs a step's routine. `done` runs on the actor, and may be called before the answers are.
  void Run(size_t lane, StepPtr step, Routine::Places places, Events after, Done done);

  // Starts every lane. Each future completes on its lane.
  std::vector<Future<void>> OpenAll();

 private:
  class Lane;

  size_t FirstFree(Priority priority) const;

  std::vector<std::unique_ptr<Lane>> lanes_;  // The urgent ones first.
};

}  // namespace weir

#endif  // WEIR_RUNTIME_REPLAY_LANES_H_
