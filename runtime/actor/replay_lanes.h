// A device's lanes. One thread cannot launch as many routines as a GPU can run.

#ifndef WEIR_RUNTIME_ACTOR_REPLAY_LANES_H_
#define WEIR_RUNTIME_ACTOR_REPLAY_LANES_H_

#include <atomic>
#include <deque>
#include <string>
#include <vector>

#include "runtime/actor/replay_lane.h"

namespace weir {

// Owned by a device's actor. Each priority has lanes of its own.
class ReplayLanes {
 public:
  ReplayLanes(Device& device, Mailbox& actor, Timelines& timelines, Meter& meter, bool may_capture);

  bool has_free(Priority priority) const { return FirstFree(priority) < EndOf(priority); }
  size_t Take(Priority priority);
  void Give(size_t lane);

  // It has no tickets. The number only tells the block pool which lane is asking.
  int line(size_t lane) const { return entries_[lane].line; }
  const std::string& name(size_t lane) const { return entries_[lane].lane.name(); }

  // On the step's lane. That keeps the lease, if it may, once it gets the same inputs twice
  // running.
  void Run(StepPtr step, Routine::Places places, Events after, bool may_keep_lease,
           ReplayLane::Done done);

  // While they may not, those that are keeping a lease are recalled.
  void LetKeepLeases(bool may_keep);
  bool keeps_any_lease() const { return kept_leases_ > 0; }
  void RecallAll();
  // Unless one of that priority is on its way back already.
  void RecallOne(Priority priority);

  // Starts every lane. Each future completes on its lane.
  std::vector<Future<void>> OpenAll();
  void Report();

  // For any thread: hands a routine's step to a lane that has its inputs, unless that one is busy
  // and the actor has a lane to spare. Takes `step` only if so.
  bool TryHandingOver(StepPtr& step);

 private:
  struct Entry {
    Entry(Device& device, Mailbox& actor, Meter& meter, ReplayLane::Options options, int line)
        : lane(device, actor, meter, std::move(options)), line(line) {}

    ReplayLane lane;
    const int line;
    std::atomic<bool> is_taken = false;  // Callers read this, and the actor owns the rest.
    bool keeps_lease = false;
    bool is_recalled = false;
    size_t last_inputs_hash = 0;
  };

  size_t BeginOf(Priority priority) const { return bounds_[static_cast<int>(priority)]; }
  size_t EndOf(Priority priority) const { return bounds_[static_cast<int>(priority) + 1]; }
  size_t FirstFree(Priority priority) const;

  std::deque<Entry> entries_;
  std::vector<size_t> bounds_ = {0};
  int kept_leases_ = 0;
  bool may_keep_leases_ = true;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_ACTOR_REPLAY_LANES_H_
