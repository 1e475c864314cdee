// One call's graph, from its nodes to steps that an actor can take.

#ifndef WEIR_RUNTIME_REQUEST_H_
#define WEIR_RUNTIME_REQUEST_H_

#include <mutex>
#include <vector>

#include "absl/types/span.h"
#include "kernels/compiler/module_cache.h"
#include "planner/plan.h"
#include "runtime/checkpoints.h"
#include "runtime/device_actor.h"
#include "runtime/step.h"

namespace weir {

// What callers share for one device.
struct Destination {
  DeviceInfo info;  // As at the start.
  std::unique_ptr<DeviceActor> actor;
  std::unique_ptr<ModuleCache> modules;  // Null on the CPU.

  // Requests commit one at a time, so each depends only on earlier ones and none waits in a circle.
  // The actor never takes this.
  std::mutex commit_mutex;
  bool is_closed = false;
};

// Lives on the calling thread.
class Request {
 public:
  // Claims what exists, plans the rest, and starts compiling. Takes no lock for long.
  Request(Destination& destination, absl::Span<const NodePtr> roots, const PlanOptions& options);

  // Registers the planned values, so that other requests share them, and returns their steps. What
  // another request has registered since the planning is claimed instead. Requires commit_mutex,
  // until the steps are admitted.
  std::vector<StepPtr> Commit();

  // After Commit(): where a root's cells will be.
  absl::StatusOr<StepInput> Root(size_t index) const;
  bool IsInput(size_t root) const;
  // Has the step that computes a root send it too, if it can. Takes `reply` only if so.
  bool SendWithStep(size_t root, const StepInput& place, Promise<HostMatrix>& reply);

  // Call before the steps are admitted, or their intermediates could not be recycled.
  void ReleaseClaims();

  Values TakeHits() { return std::move(hits_); }
  size_t new_input_bytes() const { return new_input_bytes_; }

 private:
  absl::StatusOr<Claim> Probe(const NodePtr& node);
  Claim ClaimInput(Node& input);
  absl::StatusOr<Claim> ClaimAttached(const Node& node, size_t index) const;
  Claim FindShared(const Key& key);

  bool IsStillWanted(const PlanStep& step, const std::vector<bool>& is_needed);
  void CreateOutputs(const PlanStep& planned, Step& step);
  StepInput InputAt(const PlanInput& place) const;

  Destination& destination_;
  ValueStore& store_;
  const PlanOptions options_;
  CheckpointTrail trail_;
  Values hits_;
  size_t new_input_bytes_ = 0;
  Graph graph_;
  Plan plan_;
  const std::shared_ptr<const Trail> trail_after_;
  std::vector<StepPtr> steps_;                     // One for each of the plan's.
  std::vector<std::pair<Step*, size_t>> writers_;  // By vertex, with the output. Set by Commit().
};

}  // namespace weir

#endif  // WEIR_RUNTIME_REQUEST_H_
