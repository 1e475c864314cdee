#include "planner/plan.h"

#include <algorithm>
#include <utility>
#include "planner/passes/batching.h"
#include "planner/passes/effort.h"
#include "planner/passes/fusion.h"
#include "planner/passes/lowering.h"
#include "planner/passes/order.h"
#include "planner/passes/steps.h"

namespace weir {
namespace {

void CountUses(Draft& draft) {
  draft.uses.resize(draft.graph.vertices.size());
  for (const absl::StatusOr<int>& root : draft.graph.roots) {
    if (root.ok()) draft.uses[*root].is_root = true;
  }
  for (size_t v = draft.uses.size(); v-- > 0;) {
    for (int input : draft.graph.vertices[v].inputs) {
      Draft::Uses& uses = draft.uses[input];
      ++uses.readers;
      uses.level = std::max(uses.level, draft.uses[v].level + 1);
    }
  }
}

constexpr Pass kPasses[] = {
    CountUses, KeepDotsApart, Fuse, MakeSteps, HoistConsumers, EstimateEfforts, MergeBatches,
};

}  // namespace

Plan Outline(const Graph& graph, const PlanOptions& options) {
  Draft draft = {graph, options};
  for (const Pass pass : kPasses) pass(draft);
  return std::move(draft.plan);
}

Plan FillIn(const Graph& graph, Plan outline) {
  for (PlanStep& step : outline.steps) {
    Node& first = *graph.vertices[step.members[0]].node;
    if (auto* fused = std::get_if<FusedWork>(&step.work))
      FillLiterals(graph, fused->literals, fused->program);
    if (auto* work = std::get_if<OpWork>(&step.work)) {
      for (int member : step.members) work->nodes.push_back(graph.vertices[member].node);
    }
    for (size_t i = 0; i < step.outputs.size(); ++i) {
      PlanOutput& output = step.outputs[i];
      const bool is_only = first.results().empty();
      output.node = is_only ? &graph.vertices[output.vertex].known_as() : &first;
      output.key = is_only ? output.node->key() : OutputKey(first.key(), i);
    }
  }
  return outline;
}

}  // namespace weir
