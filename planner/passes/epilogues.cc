#include "planner/passes/passes.h"

#include <utility>
#include "kernels/products/source.h"
#include "planner/passes/merging.h"

namespace weir {
namespace {

// The last product to be computed has the least to wait for.
std::optional<int> ProductAmongInputs(const ProductMerging& merging, const PlanStep& step,
                                      const Program& program) {
  std::optional<int> chosen;
  const PlanStep* last = nullptr;
  for (int i = 0; i < std::ssize(step.inputs); ++i) {
    const Shape& shape = step.inputs[i].shape;
    const PlanStep* const product = merging.ProductFor(step, i);
    if (product == nullptr || shape.rows != program.rows || shape.cols != program.cols) continue;
    if (last != nullptr && product < last) continue;
    last = product;
    chosen = i;
  }
  return chosen;
}

}  // namespace

void FuseEpilogues(Draft& draft) {
  if (!draft.options.fusion || draft.plan.steps.size() < 2) return;
  ProductMerging merging(draft);
  for (PlanStep& step : draft.plan.steps) {
    if (draft.poll.IsCancelled()) return;
    auto* const fused = std::get_if<FusedWork>(&step.work);
    if (fused == nullptr || !CanBeEpilogue(fused->program)) continue;
    const std::optional<int> input = ProductAmongInputs(merging, step, fused->program);
    if (!input.has_value()) continue;
    FusedWork epilogue = std::move(*fused);
    for (Instruction& instruction : epilogue.program.instructions) {
      if (instruction.code != Instruction::Code::kLoad) continue;
      int& slot = instruction.vector.matrix;
      slot = slot == *input ? 0 : slot + (slot < *input ? 1 : 0);
    }
    merging.Merge(step, *input).epilogue = std::move(epilogue);
  }
  std::move(merging).Finish();
}

}  // namespace weir
