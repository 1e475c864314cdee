#include "planner/passes/passes.h"

#include <algorithm>
#include <utility>
#include "kernels/dense/attrs.h"
#include "ops/moves.h"
#include "ops/products.h"
#include "planner/passes/merging.h"

namespace weir {

void FuseSelections(Draft& draft) {
  const Graph& graph = draft.graph;
  const auto is_top_k = [&](const PlanStep& step) {
    return graph.vertices[step.members[0]].op() == Op::kTopK;
  };
  if (!draft.options.fusion || std::ranges::none_of(draft.plan.steps, is_top_k)) return;
  ProductMerging merging(draft);
  for (PlanStep& step : draft.plan.steps) {
    if (draft.poll.IsCancelled()) return;
    PlanStep* const product = is_top_k(step) ? merging.ProductFor(step, 0) : nullptr;
    if (product == nullptr) continue;
    const Shape& scores = step.inputs[0].shape;
    const Axis axis = graph.vertices[step.members[0]].node->attrs<SortAttrs>().axis;
    if (axis == Axis::kAll && !IsVector(scores)) continue;
    const bool is_of_columns = axis == Axis::kAll ? scores.rows > 1 : axis == Axis::kEachCol;
    const int64_t lines = is_of_columns ? scores.cols : scores.rows;
    const Selection selection = {scores, is_of_columns, step.outputs[0].shape.cells() / lines};
    const auto* const fused = std::get_if<ProductWork>(&product->work);
    const ProductNode node(*graph.vertices[product->members.back()].node);
    if (!IsWorthFusing(selection, fused != nullptr ? fused->program() : nullptr,
                       node.operand(0)->shape().dtype, node.terms()))
      continue;
    merging.Merge(step, 0).selection = selection;
  }
  std::move(merging).Finish();
}

}  // namespace weir
