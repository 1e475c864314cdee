// Running like steps of one request as one.

#ifndef WEIR_PLANNER_PASSES_BATCHING_H_
#define WEIR_PLANNER_PASSES_BATCHING_H_

#include "planner/passes/draft.h"

namespace weir {

// Keeps from fusion each dot that is one of so many that a batch of them is faster.
void KeepDotsApart(Draft& draft);

// Merges steps that have the same Likeness. Only steps equally far from the end of the plan merge,
// so none of them needs another. Each member has the bits that it would have alone. A batch stops
// growing when it, and what must stay alive for it, take a real share of the budget.
void MergeBatches(Draft& draft);

}  // namespace weir

#endif  // WEIR_PLANNER_PASSES_BATCHING_H_
