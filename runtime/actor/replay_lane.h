// A thread that runs routines.

#ifndef WEIR_RUNTIME_ACTOR_REPLAY_LANE_H_
#define WEIR_RUNTIME_ACTOR_REPLAY_LANE_H_

#include <atomic>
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
    bool is_urgent;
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
  // Takes `step` only if it says yes.
  bool TryAdding(StepPtr& step);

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

}  // namespace weir

#endif  // WEIR_RUNTIME_ACTOR_REPLAY_LANE_H_
