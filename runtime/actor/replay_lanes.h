// The threads that run routines. One thread cannot launch as many as a GPU can run.

#ifndef WEIR_RUNTIME_ACTOR_REPLAY_LANES_H_
#define WEIR_RUNTIME_ACTOR_REPLAY_LANES_H_

#include <array>
#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "async/worker.h"
#include "memory/timelines.h"
#include "runtime/actor/meter.h"
#include "runtime/actor/routine_step.h"
#include "runtime/executable/recordings.h"

namespace weir {

// It has a stream, pinned memory and recordings, all from its first use. It runs one routine at a
// time, to its end, and answers the job itself.
//
// The actor gives it a step, with a lease on that step's inputs and scratch. If it is told to keep
// that lease afterwards, callers may hand it *direct calls*: steps with the very same inputs, which
// never reach the actor. It lets go when it is recalled, is idle for a moment, fails, or has kept
// the lease for kLongestKeptLease. So its lease, like every other, ends by itself.
//
// Every step that it is given is a RoutineStep.
class ReplayLane {
 public:
  struct Options {
    std::string name;
    StreamOptions::Urgency urgency;
    bool may_capture;
  };
  struct Outcome {
    absl::Status health;  // Of the device.
    // The actor fails these, once it has noted the health. The lane answers all other jobs.
    std::vector<std::pair<JobPtr, absl::Status>> failures;
    Clock::time_point start, end;  // Of the actor's step.
  };
  using Done = absl::AnyInvocable<void(Outcome&)>;

  ReplayLane(Device& device, Mailbox& actor, Meter& meter, Options options)
      : device_(device), actor_(actor), meter_(meter), options_(std::move(options)) {}
  ~ReplayLane();

  const std::string& name() const { return options_.name; }

  // Equal for steps with the same inputs, and never 0.
  static size_t HashOfInputs(const Step& step);

  // For the actor. `done` runs on it once the lease is not needed, which may be before the answers.
  void Run(StepPtr step, Routine::Places places, Events after, bool keeps_lease, Done done);
  Future<void> Open();
  // Has it give up a kept lease, after the direct calls that have come.
  void Recall();
  // Has the meter count what has finished.
  void Report();

  // For any thread. How many routines a direct call would wait for; nothing if it would not be
  // taken.
  std::optional<int> QueueFor(size_t inputs_hash) const;
  // Takes `step` only if it says yes, which it does not if it would wait for more routines than
  // this.
  bool TryAdding(StepPtr& step, int most_ahead);

 private:
  struct LeasedRun;

  void Post(absl::AnyInvocable<void(absl::Status opened)> job);
  absl::Status OpenOnThread();
  void ServeDirectCalls(LeasedRun& run);
  bool Launch(const Step& step, LeasedRun& run, bool is_staged);
  void End(const Step& step, bool has_answers);
  bool StopTakingCalls();

  Device& device_;
  Mailbox& actor_;
  Meter& meter_;
  const Options options_;

  // What callers see. The hash changes, and the inputs and size are used, only under the mutex.
  alignas(64) std::atomic<size_t> inputs_hash_ = 0;  // 0 unless it is keeping a lease.
  std::atomic<int> pending_ = 0;                     // Steps that may still use the pinned memory.
  std::mutex handover_mutex_;
  absl::InlinedVector<const Value*, 6> inputs_;
  size_t scratch_bytes_ = 0;
  Mailbox direct_calls_;

  alignas(64) std::mutex tallies_mutex_;
  RoutineTallies tallies_;  // Under that mutex.

  // The thread's, except that a caller who finds nothing pending fills the pinned inbox itself.
  LeasedRun* run_ = nullptr;
  std::shared_ptr<void> pinned_;
  std::unique_ptr<Stream> stream_;
  std::unique_ptr<Recordings> recordings_;
  std::optional<Worker> worker_;  // The actor's.
};

// Owned by a device's actor. Each priority has lanes of its own, for short routines and for the
// others.
class ReplayLanes {
 public:
  struct Kind {
    size_t index() const { return 2 * static_cast<size_t>(priority) + (is_short ? 0 : 1); }

    Priority priority;
    bool is_short;
  };

  ReplayLanes(Device& device, Mailbox& actor, Timelines& timelines, Meter& meter, bool may_capture);

  bool has_free(Kind kind) const { return FirstFree(kind) < EndOf(kind); }
  // The most that a step with these inputs has lately needed. Batches of all sizes can then be
  // handed to one lane, and find their recordings at the same addresses.
  size_t ScratchFor(const Step& step, size_t needed, size_t budget);
  size_t Take(Kind kind);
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
  // Unless one of that kind is on its way back already.
  void RecallOne(Kind kind);

  // Starts every lane. Each future completes on its lane.
  std::vector<Future<void>> OpenAll();
  void Report();

  // For any thread: hands a routine's step to a lane that has its inputs, unless that one is busy
  // and the routine is long or the actor has a lane to spare. Takes `step` only if so.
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

  size_t BeginOf(Kind kind) const { return bounds_[kind.index()]; }
  size_t EndOf(Kind kind) const { return bounds_[kind.index() + 1]; }
  size_t FirstFree(Kind kind) const;

  struct RecentScratch {
    size_t inputs_hash = 0;
    size_t bytes = 0;
    Clock::time_point needed_at;
  };

  std::deque<Entry> entries_;
  std::array<RecentScratch, 16> recent_scratch_;  // By the hash.
  std::vector<size_t> bounds_ = {0};
  int kept_leases_ = 0;
  bool may_keep_leases_ = true;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_ACTOR_REPLAY_LANES_H_
