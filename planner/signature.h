// What makes two requests alike, and the numbers in which they may still differ.

#ifndef WEIR_PLANNER_SIGNATURE_H_
#define WEIR_PLANNER_SIGNATURE_H_

#include "absl/types/span.h"
#include "lineage/key.h"
#include "planner/plan.h"

namespace weir {

// All that a plan and its shared kernels depend on: operators, shapes, edges, claims, options, and
// whatever OpDef::Sign() adds. It leaves out the inputs' cells and the scalars. It fails only if
// the request is cancelled.
absl::StatusOr<Key> SignatureOf(const Graph& graph, const PlanOptions& options);

// The vertices whose scalars a step's kernel takes, in order.
absl::Span<const int> ScalarSources(const PlanStep& step);

inline void AppendScalars(const Node& node, ScalarWords& words) {
  node.def().AppendScalars(node, words);
}

}  // namespace weir

#endif  // WEIR_PLANNER_SIGNATURE_H_
