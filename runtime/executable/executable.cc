#include "runtime/executable/executable.h"

#include <algorithm>
#include <utility>

#include "absl/hash/hash.h"
#include "lineage/hasher.h"
#include "planner/cancellation.h"
#include "runtime/tuning.h"

namespace weir {
namespace {

bool HasSparsePort(const PlanStep& step) {
  const auto is_sparse = [](const auto& port) { return port.shape.is_sparse(); };
  return std::ranges::any_of(step.inputs, is_sparse) ||
         std::ranges::any_of(step.outputs, is_sparse);
}

// A sparse kernel learns each request's sizes, and a task's owns the task.
bool CanShareKernel(const Graph& graph, const PlanStep& step) {
  return !HasSparsePort(step) && graph.vertices[step.members[0]].op() != Op::kTask;
}

std::unique_ptr<Kernel> NewKernel(const Graph& graph, const PlanStep& step,
                                  Executable::MakeKernel make, bool borrows = false) {
  PlanStep own = StepOn(graph, step);
  return make(own, borrows);
}

// A routine cannot tell which of its results a failed input would spoil. And an operator on a bind
// must leave its result in the cache, for the next append to start from.
bool MayBeInRoutine(const Vertex& vertex) {
  if (vertex.claim) return vertex.claim->has_succeeded();
  return vertex.replaced == nullptr || !vertex.replaced->is_near_bind();
}

// Whether the plan is small enough to pack, whatever its kernels are.
bool IsSmall(const Graph& graph, const Plan& plan, const PlanOptions& options) {
  if (plan.steps.size() > Routine::kMostSteps || plan.roots.size() > Routine::kMostResults)
    return false;
  for (size_t i = 0; i < plan.roots.size(); ++i) {
    if (!graph.roots[i].ok() || graph.vertices[plan.roots[i].vertex].claim) return false;
  }
  if (std::ranges::any_of(plan.steps, HasSparsePort)) return false;
  double seconds = 0;
  double most_effort = 0;
  for (const PlanStep& step : plan.steps) {
    seconds += step.effort() / options.effort_per_second;
    most_effort = std::max(most_effort, step.effort());
  }
  const auto steps = static_cast<double>(plan.steps.size());
  if (options.packs_long_steps && seconds <= kMostRoutineSeconds) return true;
  return most_effort <= kMostBriefStepEffort ||
         (plan.steps.size() >= kLeastShortSteps &&
          seconds <= std::min(steps * kMostShortStepSeconds, kMostRoutineSeconds));
}

// A routine caches nothing, so it may compute only what no earlier request can have asked for. That
// holds for what comes from a fresh input: a later request for it has no fresh input, and so leaves
// it in the cache. It may hold for what comes from seeds and constants alone, if the results are
// fresh. Those vertices are returned. Nothing if it would hide any other.
std::optional<std::vector<int>> DrawsToHide(const Graph& graph, const Plan& plan) {
  enum Origin : uint8_t { kConstants, kSeeds, kOldInputs, kFreshInputs };
  std::vector<bool> is_stored(graph.vertices.size());
  for (const PlanStep& step : plan.steps) {
    for (const PlanOutput& output : step.outputs) {
      if (output.vertex != PlanOutput::kUnasked) is_stored[output.vertex] = true;
    }
  }
  std::vector<Origin> origins;
  std::vector<int> draws;
  for (const Vertex& vertex : graph.vertices) {
    const bool is_random = vertex.inputs.empty() && !IsSource(*vertex.node);
    Origin origin = vertex.is_fresh ? kFreshInputs
                    : vertex.claim  ? kOldInputs
                    : is_random     ? kSeeds
                                    : kConstants;
    for (int input : vertex.inputs) origin = std::max(origin, origins[input]);
    origins.push_back(origin);
    const bool is_cached = is_stored[origins.size() - 1] && !IsSource(*vertex.node);
    const bool is_scalar = vertex.op() == Op::kCell && vertex.shape().cells() == 1;
    if (origin == kFreshInputs || !is_cached || is_scalar) continue;
    if (origin != kSeeds || !graph.checkpoints.empty()) return std::nullopt;
    draws.push_back(static_cast<int>(origins.size()) - 1);
  }
  const auto is_fresh = [&](const PlanInput& root) { return origins[root.vertex] == kFreshInputs; };
  if (!draws.empty() && !std::ranges::all_of(plan.roots, is_fresh)) return std::nullopt;
  return draws;
}

// The tasks that a routine would have to call, with their parameters, which no signature has.
// Nothing unless they are many, and each has been seen to take less than scheduling it would.
std::optional<Key> LiveTasksOf(const Graph& graph) {
  Hasher hasher;
  size_t count = 0;
  for (const Vertex& vertex : graph.vertices) {
    if (vertex.claim || vertex.op() != Op::kTask) continue;
    const TaskDefinition& task = *TaskCallOf(*vertex.node).task;
    if (task.options.capturable) continue;
    if (task.seconds.load(std::memory_order_relaxed) > kMostLiveTaskSeconds) return std::nullopt;
    for (const uint64_t word : vertex.node->payload_key()->words) hasher.Add(word);
    ++count;
  }
  if (count == 0) return Key();
  return count >= kLeastLiveTasks ? std::optional(std::move(hasher).Finish()) : std::nullopt;
}

}  // namespace

Executable::Executable(std::shared_ptr<const Plan> plan)
    : plan_(std::move(plan)), kernels_(plan_->steps.size()) {}

Executable::Executable(std::shared_ptr<const Plan> plan, const Graph& graph, MakeKernel make,
                       const PlanOptions& options)
    : Executable(std::move(plan)) {
  is_complete_ = true;
  CancellationPoll poll(options);
  for (size_t s = 0; s < kernels_.size(); ++s) {
    if (poll.IsCancelled(plan_->steps[s].members.size())) {
      is_complete_ = false;
      return;
    }
    if (!CanShareKernel(graph, plan_->steps[s])) continue;
    std::unique_ptr<Kernel> kernel = NewKernel(graph, plan_->steps[s], make);
    if (kernel->Prepare().has_value()) {
      is_complete_ = false;
    } else {
      kernels_[s] = std::move(kernel);
    }
  }
}

Executable::Launch Executable::LaunchFor(const Graph& graph, size_t step, MakeKernel make) const {
  Launch launch = {.kernel = kernels_[step]};
  if (launch.kernel == nullptr) {
    launch.kernel = NewKernel(graph, plan_->steps[step], make);
    launch.compiled = launch.kernel->Prepare();
  }
  for (int v : ScalarSources(plan_->steps[step]))
    AppendScalars(*graph.vertices[v].node, launch.scalars);
  return launch;
}

std::optional<RoutineCall> Executable::Pack(const Graph& graph, const PlanOptions& options,
                                            MakeKernel make, Sightings& drawn) const {
  if (!is_complete_ || !std::ranges::all_of(graph.vertices, MayBeInRoutine)) return std::nullopt;
  const Packing* const packing = PackingFor(graph, options, make);
  if (packing == nullptr || packing->routine == nullptr) return std::nullopt;
  bool recurs = false;
  for (int v : packing->draws) recurs |= drawn.Sight(absl::HashOf(graph.vertices[v].node->key()));
  if (recurs) return std::nullopt;
  RoutineCall call = RoutineCall::Of(packing->routine, graph);
  call.hides_draws = !packing->draws.empty();
  return call;
}

const Executable::Packing* Executable::PackingFor(const Graph& graph, const PlanOptions& options,
                                                  MakeKernel make) const {
  const std::optional<Key> live_tasks = LiveTasksOf(graph);
  if (!live_tasks.has_value()) return nullptr;
  Variant variant = {.live_tasks = *live_tasks, .packs_long_steps = options.packs_long_steps};
  for (int v = 0; v < std::ssize(graph.vertices); ++v) {
    if (graph.vertices[v].is_fresh) variant.fresh.push_back(v);
  }
  size_t next = 0;
  const auto find = [&]() -> const Packing* {
    for (; next < packing_count_.load(std::memory_order_acquire); ++next) {
      if (packings_[next]->variant == variant) return packings_[next].get();
    }
    return nullptr;
  };
  if (const Packing* found = find(); found != nullptr || next == kMostPackings) return found;
  const std::scoped_lock lock(packing_mutex_);
  if (const Packing* found = find(); found != nullptr || next == kMostPackings) return found;

  auto packing = std::make_unique<Packing>(std::move(variant));
  if (IsSmall(graph, *plan_, options)) {
    const std::optional<std::vector<int>> draws = options.reuse || !graph.checkpoints.empty()
                                                      ? DrawsToHide(graph, *plan_)
                                                      : std::vector<int>();
    if (draws.has_value()) {
      packing->routine = MakeRoutine(graph, options, make);
      packing->draws = *draws;
    }
  }
  packings_[next] = std::move(packing);
  packing_count_.store(next + 1, std::memory_order_release);
  return packings_[next].get();
}

std::shared_ptr<Routine> Executable::MakeRoutine(const Graph& graph, const PlanOptions& options,
                                                 MakeKernel make) const {
  const size_t most_bytes = options.packs_long_steps ? MostBatchRoutineBytes(options.budget)
                                                     : MostRoutineBytes(options.budget);
  std::vector<std::shared_ptr<const Kernel>> kernels(kernels_.begin(), kernels_.end());
  bool may_be_garbage = false;
  for (size_t s = 0; s < kernels.size(); ++s) {
    const PlanStep& step = plan_->steps[s];
    // A function's result is there to be found in the cache.
    if (graph.vertices[step.members[0]].op() == Op::kCall) return nullptr;
    if (kernels[s] == nullptr) kernels[s] = NewKernel(graph, step, make, /*borrows=*/true);
    const KernelTraits& traits = kernels[s]->traits();
    if (traits.recording == Recording::kNever) return nullptr;
    // An error from users' code ends the whole routine.
    if ((traits.runs_user_code || traits.has_user_body) && plan_->roots.size() > 1) return nullptr;
    if (traits.runs_user_code &&
        (may_be_garbage || kernels[s]->WorkspaceBytes({}).value_or(0) > most_bytes))
      return nullptr;
    may_be_garbage |= traits.verdicts > 0;
  }
  std::shared_ptr<Routine> routine = Routine::Build(graph, *plan_, options, kernels);
  return routine != nullptr && routine->least_bytes() <= most_bytes ? routine : nullptr;
}

}  // namespace weir
