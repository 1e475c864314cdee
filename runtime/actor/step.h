// One unit of a device's work. Each kind of work is a subclass.

#ifndef WEIR_RUNTIME_ACTOR_STEP_H_
#define WEIR_RUNTIME_ACTOR_STEP_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/container/inlined_vector.h"
#include "async/spin.h"
#include "lineage/value.h"
#include "memory/lease.h"
#include "planner/plan.h"
#include "runtime/actor/compute_streams.h"
#include "runtime/jobs/job.h"

namespace weir {

class Scheduler;
struct ActorParts;

// A step's hold on a value. The claim goes at launch, so that the block can be recycled in stream
// order; the value stays, for its verdict.
struct StepOperand {
  StepOperand(Claim held, const Shape& shape)
      : value(held.value()), claim(std::move(held)), shape(shape) {}

  std::shared_ptr<Value> value;
  Claim claim;
  Shape shape;
};

struct StepInput : StepOperand {
  using StepOperand::StepOperand;
  // Requires a lease on it.
  View view() const { return {shape, static_cast<char*>(Lease::DataOf(*value)) + offset}; }
  // From its first cell to its last.
  size_t span_bytes() const { return shape.bytes() + gap_bytes; }

  size_t offset = 0;
  size_t gap_bytes = 0;     // Between its rows, in all.
  bool is_missing = false;  // It failed, and the step reads garbage in its place.
};

using StepInputs = absl::InlinedVector<StepInput, 3>;

struct StepOutput : StepOperand {
  using StepOperand::StepOperand;

  Reads reads;
  double effort = 0;
  absl::Status verdict;  // If it has one of its own.
};

// What a step runs on: a compute stream, a replay lane, or a thread of the blocking pool.
enum class Runner : uint8_t { kStream, kLane, kThread };

// How a step's work ended.
struct StepEnd {
  absl::Status outcome;
  absl::Status health;     // Of the device, if the work has heard of it.
  std::string_view track;  // If not empty, a trace shows the work there, between these times.
  Clock::time_point start, end;
};

using StepPtr = std::shared_ptr<Step>;

// A caller makes one, fills in its operands and hands it to an actor, which owns it from then on
// and calls all the virtual methods. `self` is this step.
struct Step {
  // See Scheduler.
  enum class Phase : uint8_t { kWaiting, kReady, kLeasing, kRunning, kLaunched };

  Step(JobPtr job, Runner runner) : job(std::move(job)), runner(runner) {}
  virtual ~Step() = default;

  virtual const std::string& name() const = 0;
  // `failure`, naming the step.
  virtual absl::Status Blame(const absl::Status& failure) const;

  // About how long it takes on the device.
  virtual double EstimateSeconds(const ActorParts& parts) const;
  // If so, that says little.
  virtual bool runs_user_code() const { return false; }
  // Whether users' code may decide when it gives its memory back.
  virtual bool is_open_ended() const { return runner == Runner::kThread; }

  // What it needs. First, whatever is not an input: it has the scheduler resume it after that.
  virtual void Arrive(Scheduler& scheduler, StepPtr self);
  // Whether it may start once `input` is launched. If not, it waits for that one's verdict.
  virtual bool MayFollow(Value& /*input*/, const ComputeStreams&) const { return true; }
  virtual bool NeedsRunner(const ComputeStreams&) const { return true; }
  // By default its operands. This marks the missing inputs, and sizes the sparse ones.
  virtual absl::StatusOr<LeaseRequest> Needs(const StreamContext& context, size_t budget);
  // If so, it goes before every step that does not.
  virtual bool frees_memory() const { return false; }

  // Either it starts, and in the end calls Scheduler::Finish(), or it is skipped, with its status.
  virtual void Start(Scheduler& scheduler, const StepPtr& self, Lease lease) = 0;
  virtual void Skip() {}

  // In both cases its outputs are then settled, and it tells its job what it has to.
  virtual bool has_run() const { return false; }
  virtual void Finish(const ActorParts& /*parts*/) {}

  // The failure of the first input among `reads` that is known to have failed.
  absl::Status InputFailure(const Reads& reads = {}) const;
  // That, or else its own.
  absl::Status Failure(const Reads& reads = {}) const;
  size_t OperandBytes() const;

  const JobPtr job;
  const Runner runner;
  StepInputs inputs;
  absl::InlinedVector<StepOutput, 1> outputs;

  // The scheduler's.
  Phase phase = Phase::kWaiting;
  Priority priority = Priority::kNormal;
  bool is_withdrawn = false;
  bool is_in_share = false;  // Among its tenant's live steps.
  bool is_short = false;     // It is of a short request, and need wait for nothing long.
  double seconds = 0;
  uint64_t order = 0;
  std::optional<uint64_t> place;  // See Quotas.
  uint64_t request = 0;
  size_t inputs_met = 0;  // How many are known to have reached the stage that is waited for.
  // Its callback among those of the next of them, while it waits for that one.
  struct Wait {
    Value* input;
    bool is_for_launch;
    Value::Callbacks::iterator callback;
  };
  std::optional<Wait> wait;
  absl::Status status;                          // Its own failure.
  std::optional<Clock::time_point> give_up_at;  // Set while blocking tasks hold what it needs.
  std::optional<StreamSlot> slot;               // Its runner, if that is a stream,
  size_t lane = 0;                              // or if it is a lane.
};

// Work that the actor enqueues on a compute stream. Its outputs count as launched at once, so that
// their readers can be enqueued behind it.
class StreamStep : public Step {
 public:
  using Step::Step;
  void Start(Scheduler& scheduler, const StepPtr& self, Lease lease) override {
    Launch(scheduler, self, lease, /*is_timed=*/false);
  }

 protected:
  void Launch(Scheduler& scheduler, const StepPtr& self, Lease& lease, bool is_timed);

  // What the host is to see goes to `pinned`, and is collected once the stream has passed.
  virtual absl::Status Enqueue(Stream&, void* /*pinned*/) { return absl::OkStatus(); }
  virtual absl::Status Collect(const void* /*pinned*/) { return absl::OkStatus(); }
  // Once it is enqueued: whether nothing but the loss of the device could fail it.
  virtual bool is_certain() const { return false; }
  // With how long it took, if it was timed.
  virtual void NoteEnd(const ActorParts& /*parts*/, std::optional<double> /*seconds*/) {}
};

}  // namespace weir

#endif  // WEIR_RUNTIME_ACTOR_STEP_H_
