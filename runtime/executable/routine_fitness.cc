#include "runtime/executable/routine_fitness.h"

#include <algorithm>

#include "memory/block.h"
#include "runtime/executable/routine.h"

namespace weir {
namespace {

constexpr size_t kMostSteps = 1 << 16;
constexpr size_t kMostResults = 64;

// No earlier request can have asked for a value that comes from a fresh input. A later one that
// does has no fresh input, and so leaves the value in the cache.
bool HidesOnlyFreshValues(const Graph& graph) {
  std::vector<bool> is_fresh;
  for (const Vertex& vertex : graph.vertices) {
    is_fresh.push_back(vertex.is_fresh ||
                       std::ranges::any_of(vertex.inputs, [&](int v) { return is_fresh[v]; }));
    const bool is_stored = !IsSource(*vertex.node) && (vertex.must_store || !IsView(*vertex.node));
    const bool is_scalar = vertex.op() == Op::kCell && vertex.shape().cells() == 1;
    if (!is_fresh.back() && !vertex.claim && is_stored && !is_scalar) return false;
  }
  return true;
}

}  // namespace

bool IsTask(const PlanStep& step) {
  const auto* const work = std::get_if<OpWork>(&step.work);
  return work != nullptr && work->nodes[0]->kind() == Op::kTask;
}

size_t StoredBytes(const Graph& graph, int vertex) {
  return BlockBytes(graph.vertices[vertex].shape().bytes());
}

bool Routine::Suits(const Graph& graph, const Plan& plan, const PlanOptions& options,
                    absl::FunctionRef<std::unique_ptr<Kernel>(PlanStep&)> make_kernel) {
  if (plan.steps.size() > kMostSteps || plan.roots.size() > kMostResults) return false;
  if ((options.reuse || !graph.checkpoints.empty()) && !HidesOnlyFreshValues(graph)) return false;
  // An error from users' code ends the whole routine.
  const auto is_users = [](const Vertex& vertex) {
    return !vertex.claim && vertex.node->def().traits().runs_user_code;
  };
  if (plan.roots.size() > 1 && std::ranges::any_of(graph.vertices, is_users)) return false;
  size_t outbox = 0;
  for (size_t i = 0; i < plan.roots.size(); ++i) {
    if (!graph.roots[i].ok() || graph.vertices[plan.roots[i].vertex].claim) return false;
    outbox += StoredBytes(graph, plan.roots[i].vertex);
  }
  bool may_be_garbage = false;

  for (PlanStep step : plan.steps) {
    double effort = 0;
    for (const PlanOutput& output : step.outputs) effort += output.effort;
    const auto is_sparse = [](const auto& port) { return port.shape.is_sparse(); };
    if (effort > kMostRoutineEffort || std::ranges::any_of(step.inputs, is_sparse) ||
        std::ranges::any_of(step.outputs, is_sparse))
      return false;
    const KernelTraits traits = make_kernel(step)->traits();
    if (traits.recording == Recording::kNever || traits.verdicts > 1) return false;
    if (IsTask(step) && may_be_garbage) return false;
    if (IsTask(step) &&
        TaskCallOf(*std::get<OpWork>(step.work).nodes[0]).task->options.scratch_bytes >
            options.budget / 16)
      return false;
    may_be_garbage |= traits.verdicts > 0;
    outbox += traits.verdicts > 0 ? kBlockAlignment : 0;
  }
  return outbox <= kBoxBytes;
}

}  // namespace weir
