#include "planner/plan.h"

#include <algorithm>
#include <utility>
#include "planner/passes/passes.h"

namespace weir {
namespace {

void CountUses(Draft& draft) {
  draft.uses.resize(draft.graph.vertices.size());
  for (const absl::StatusOr<int>& root : draft.graph.roots) {
    if (root.ok()) draft.uses[*root].is_root = true;
  }
  for (size_t v = draft.uses.size(); v-- > 0 && !draft.poll.IsCancelled();) {
    for (int input : draft.graph.vertices[v].inputs) {
      Draft::Uses& uses = draft.uses[input];
      ++uses.readers;
      uses.level = std::max(uses.level, draft.uses[v].level + 1);
    }
  }
}

constexpr Pass kPasses[] = {
    CountUses,      KeepDotsApart,   FindSearches,   Fuse,
    ReadByStrides,  MakeSteps,       FuseSelections, FuseEpilogues,
    HoistConsumers, EstimateEfforts, MergeBatches,
};

}  // namespace

absl::StatusOr<Plan> MakePlan(const Graph& graph, const PlanOptions& options) {
  CancellationPoll poll(options);
  Draft draft = {graph, options, poll};
  for (const Pass pass : kPasses) {
    pass(draft);
    if (poll.IsCancelled()) return poll.status();
  }
  return std::move(draft.plan);
}

PlanStep StepOn(const Graph& graph, PlanStep step) {
  if (auto* work = std::get_if<OpWork>(&step.work)) {
    for (int member : step.members) work->nodes.push_back(graph.vertices[member].node);
  } else if (auto* product = std::get_if<ProductWork>(&step.work)) {
    product->node = graph.vertices[step.members.back()].node;
    product->first = graph.vertices[step.members[0]].node;
  }
  return step;
}

const Node& NodeOfOutput(const Graph& graph, const PlanStep& step, size_t output) {
  const Node& first = *graph.vertices[step.members[0]].node;
  return first.results().empty() ? graph.vertices[step.outputs[output].vertex].known_as() : first;
}

Key KeyOfOutput(const Graph& graph, const PlanStep& step, size_t output) {
  const Node& node = NodeOfOutput(graph, step, output);
  return node.results().empty() ? node.key() : OutputKey(node.key(), output);
}

}  // namespace weir
