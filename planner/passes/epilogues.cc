#include "planner/passes/passes.h"

#include <utility>
#include "kernels/products/source.h"
#include "planner/passes/merging.h"

namespace weir {

void FuseEpilogues(Draft& draft) {
  if (!draft.options.fusion || draft.plan.steps.size() < 2) return;
  ProductMerging merging(draft);
  for (PlanStep& step : draft.plan.steps) {
    if (draft.poll.IsCancelled()) return;
    const auto* const fused = std::get_if<FusedWork>(&step.work);
    if (fused == nullptr || !CanBeEpilogue(fused->program)) continue;
    const std::optional<int> input = merging.ProductAmongInputs(step);
    if (input.has_value() && merging.HasRoomFor({merging.SourceOf(step, *input), &step}))
      merging.Merge(step, *input);
  }
  std::move(merging).Finish();
}

}  // namespace weir
