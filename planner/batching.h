// Running like steps of one request as one.

#ifndef WEIR_PLANNER_BATCHING_H_
#define WEIR_PLANNER_BATCHING_H_

#include <vector>

#include "planner/plan.h"

namespace weir {

// For each vertex, whether it is one of so many dots that a batch of them beats fusing each.
std::vector<bool> BetterBatched(const Graph& graph, const PlanOptions& options);

// Merges the products of one stack, small solves of one shape, small products, dots, and small
// binds. Only steps equally far from the end of the plan merge, so none of them needs another. Each
// member has the bits that it would have alone. A batch stops growing when it, and what must stay
// alive for it, take a real share of the budget.
void MergeBatches(const Graph& graph, const PlanOptions& options, Plan& plan);

}  // namespace weir

#endif  // WEIR_PLANNER_BATCHING_H_
