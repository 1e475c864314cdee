#include "planner/passes/merging.h"

#include <algorithm>
#include <utility>
#include "memory/block.h"
#include "ops/products.h"
#include "planner/rows.h"

namespace weir {

ProductMerging::ProductMerging(Draft& draft)
    : graph_(draft.graph),
      options_(draft.options),
      steps_(draft.plan.steps),
      reads_(graph_.vertices.size()),
      products_(graph_.vertices.size()) {
  for (size_t i = 0; i < graph_.roots.size(); ++i) {
    if (graph_.roots[i].ok()) ++reads_[draft.plan.roots[i].vertex];
  }
  for (PlanStep& step : steps_) {
    for (const PlanInput& input : step.inputs) ++reads_[input.vertex];
    if (std::holds_alternative<FusedWork>(step.work) ||
        !TakesEpilogue(*graph_.vertices[step.members.back()].node))
      continue;
    if (const int v = step.outputs[0].vertex; !graph_.vertices[v].must_store) products_[v] = &step;
  }
}

PlanStep* ProductMerging::ProductFor(const PlanStep& step, int input) const {
  const PlanInput& place = step.inputs[input];
  PlanStep* const product = products_[place.vertex];
  if (product == nullptr || reads_[place.vertex] > 1 || !place.is_contiguous() ||
      place.shape != product->outputs[0].shape)
    return nullptr;
  // A device without one kernel for both still holds every value of each.
  size_t bytes = OwnBytes(*graph_.vertices[product->members.back()].node, options_.slab_bytes) +
                 OwnBytes(*graph_.vertices[step.members[0]].node, options_.slab_bytes);
  for (const PlanStep* either : {&step, static_cast<const PlanStep*>(product)}) {
    for (const PlanInput& each : either->inputs) {
      if (each.vertex != product->members.back())
        bytes += BlockBytes(graph_.vertices[each.vertex].shape().bytes());
    }
  }
  return bytes <= std::min(options_.budget / 2, options_.most_merged_bytes) ? product : nullptr;
}

ProductWork& ProductMerging::Merge(PlanStep& step, int input) {
  PlanStep product = std::exchange(*products_[step.inputs[input].vertex], {});
  step.members.insert(step.members.end(), product.members.begin(), product.members.end());
  step.inputs.erase(step.inputs.begin() + input);
  step.inputs.insert(step.inputs.begin(), product.inputs.begin(), product.inputs.end());
  for (PlanOutput& output : step.outputs) output.reads = {};
  step.slabs = product.slabs;
  auto* const work = std::get_if<ProductWork>(&product.work);
  return step.work.emplace<ProductWork>(
      work != nullptr ? std::move(*work) : ProductWork{.shape = product.outputs[0].shape});
}

void ProductMerging::Finish() && {
  std::erase_if(steps_, [](const PlanStep& step) { return step.members.empty(); });
}

}  // namespace weir
