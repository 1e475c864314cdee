// One unit of a device's work.

#ifndef WEIR_RUNTIME_ACTOR_STEP_H_
#define WEIR_RUNTIME_ACTOR_STEP_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "absl/container/inlined_vector.h"
#include "async/spin.h"
#include "kernels/kernel.h"
#include "lineage/task_call.h"
#include "lineage/value.h"
#include "memory/lease.h"
#include "planner/plan.h"
#include "runtime/executable/cost_model.h"
#include "runtime/executable/routine.h"
#include "runtime/jobs/job.h"
#include "weir/future.h"
#include "weir/host_matrix.h"

namespace weir {

// A step's hold on a value. The claim goes at launch, so that the block can be recycled in stream
// order; the value stays, for its verdict.
struct Port {
  Port(Claim held, const Shape& shape)
      : value(held.value()), claim(std::move(held)), shape(shape) {}

  std::shared_ptr<Value> value;
  Claim claim;
  Shape shape;
};

struct StepInput : Port {
  using Port::Port;
  size_t offset = 0;
  bool is_missing = false;  // It failed, and the step reads garbage in its place.
};

struct StepOutput : Port {
  using Port::Port;
  Reads reads;
  double effort = 0;
  absl::Status verdict;  // If it has one of its own.
};

// A small result that is sent by the step which computes it.
struct Rider {
  size_t result;  // Of the job.
  size_t output;
  size_t offset;  // In the output, as is the next in the step's slot.
  size_t slot_offset;
  Shape shape;
  HostMatrix answer;
};

// Shows another device's actor some finished cells in device memory. The future succeeds once it
// has copied them, and fails at once if it will not. Either way they are then no longer read.
using Offer = std::function<Future<void>(const View&)>;

// Runs a kernel or a routine, or sends its one input to a caller, or fetches its one output from
// elsewhere, or, with none of those, only brings its inputs to the device. A caller fills in the
// first part and hands it to the actor.
struct Step {
  enum class Phase : uint8_t { kWaiting, kReady, kStarted, kLaunched };

  JobPtr job;
  std::shared_ptr<Kernel> kernel;
  ScalarWords scalars;
  std::optional<Future<void>> compiled;
  std::optional<RoutineCall> routine;
  std::optional<size_t> reply;  // Which of the job's results.
  Offer offer;                  // If set, a reply tries this before it goes through the host.
  bool is_fetch = false;
  JobPtr supplier;  // Of a fetch, if another device is to send the cells.
  std::shared_ptr<TaskTerms> terms;
  absl::InlinedVector<StepInput, 3> inputs;
  absl::InlinedVector<StepOutput, 1> outputs;
  std::vector<Rider> riders;
  StepCost cost;

  Phase phase = Phase::kWaiting;
  Priority priority = Priority::kNormal;
  bool is_withdrawn = false;
  uint64_t order = 0;
  uint64_t request = 0;
  size_t inputs_met = 0;  // How many are known to have reached the stage that is waited for.
  absl::Status status;    // Its own failure.
  HostMatrix answer;
  bool is_measuring = false;  // This launch only counts the entries of its sparse output.
  std::optional<int64_t> measured;
  std::optional<Clock::time_point> give_up_at;  // Set while blocking tasks hold what it needs.

  // The scratch block holds the verdict, the workspace and a stand-in for missing inputs.
  size_t workspace_bytes = 0;
  absl::InlinedVector<View, 4> views;  // Inputs, then outputs.
  KernelArgs args;
  absl::Status run_status;  // Written by the thread that runs the kernel, before `has_run`.
  std::atomic<bool> has_run = false;
  absl::Status riders_status;  // Written by that thread too, before the stream passes the step.
};

using StepPtr = std::shared_ptr<Step>;

// The failure of the first input among `reads` that is known to have failed.
absl::Status InputFailure(const Step& step, const Reads& reads = {});

bool HasSparse(const Step& step);

// Has `step` send these cells of an output as a result of its job, if there is room in a slot.
bool AddRider(Step& step, size_t output, const StepInput& cells, size_t slot_bytes, size_t result);

// What the step must lease. Marks missing inputs, and sizes sparse values and the workspace.
absl::StatusOr<LeaseRequest> RequestFor(Step& step, const StreamContext& context, size_t budget);

// Points the step's views and arguments into the leased blocks.
void Bind(Step& step, Lease& lease);

// Enqueues a bound step. Its verdicts and riders or, for a reply, its input are then copied to
// `slot`, which is pinned. The step must live until the stream has passed it.
absl::Status Enqueue(Step& step, Stream& stream, void* slot);

// Once the stream has passed: whether the kernel ran, and what its verdict in `slot` says. Outputs
// with verdicts of their own are given those.
absl::Status Outcome(Step& step, const void* slot);

const std::string& NameOf(const Step& step);

// `status`, naming the step.
absl::Status Blame(const Step& step, const absl::Status& status);

}  // namespace weir

#endif  // WEIR_RUNTIME_ACTOR_STEP_H_
