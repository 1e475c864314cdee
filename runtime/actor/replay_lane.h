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
#include "runtime/actor/step.h"
#include "runtime/executable/recordings.h"

namespace weir {

// It has a stream, pinned memory and recordings, all from its first use. It runs one routine at a
// time, to its end, and answers the job itself.
//
// The actor gives it a step, with a lease on that step's inputs and scratch. If it is told to
// *stay*, it keeps that lease afterwards, and callers may hand it *guests*: steps with the very
// same inputs, which never reach the actor. The stay ends when it is recalled, is idle for a
// moment, fails, or has lasted 50 ms. So its lease, like every other, ends by itself.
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
  using Done = absl::AnyInvocable<void(const Outcome&)>;

  ReplayLane(Device& device, Mailbox& actor, Meter& meter, Options options)
      : device_(device), actor_(actor), meter_(meter), options_(std::move(options)) {}
  ~ReplayLane();

  const std::string& name() const { return options_.name; }

  // Equal for steps with the same inputs, and never 0.
  static size_t SignOf(const Step& step);

  // For the actor. `done` runs on it once the lease is not needed, which may be before the answers.
  void Run(StepPtr step, Routine::Places places, Events after, bool stays, Done done);
  Future<void> Open();
  // Ends a stay, after the guests that have come.
  void Recall();
  // Has the meter count what has finished.
  void Report();

  // For any thread. How many routines a guest would wait for; nothing if it would not be let in.
  std::optional<int> QueueFor(size_t sign) const;
  // Takes `step` only if it is let in.
  bool TryAdding(StepPtr& step);

 private:
  struct Visit;

  void Post(absl::AnyInvocable<void(absl::Status opened)> job);
  absl::Status OpenOnThread();
  void Stay(Visit& visit);
  bool Launch(const Step& step, Visit& visit, bool is_staged);
  void End(const Step& step, bool has_answers);
  bool Shut();

  Device& device_;
  Mailbox& actor_;
  Meter& meter_;
  const Options options_;

  // What guests see.
  alignas(64) std::atomic<size_t> sign_ = 0;  // 0 unless it is staying.
  std::atomic<int> pending_ = 0;              // Steps that may still use the pinned memory.
  std::mutex door_mutex_;
  absl::InlinedVector<const Value*, 6> inputs_;
  size_t scratch_bytes_ = 0;
  Mailbox guests_;

  alignas(64) std::mutex tallies_mutex_;
  RoutineTallies tallies_;

  // The thread's, except that a guest that finds nothing pending fills the pinned inbox itself.
  Visit* visit_ = nullptr;
  std::shared_ptr<void> pinned_;
  std::unique_ptr<Stream> stream_;
  std::unique_ptr<Recordings> recordings_;
  std::optional<Worker> worker_;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_ACTOR_REPLAY_LANE_H_
