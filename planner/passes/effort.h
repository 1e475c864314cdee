// What a step costs, before anything has been timed.

#ifndef WEIR_PLANNER_PASSES_EFFORT_H_
#define WEIR_PLANNER_PASSES_EFFORT_H_

#include "planner/passes/draft.h"

namespace weir {

// Effort is the bytes that a step moves, and those that could be moved in the time of its
// arithmetic. Sets each output's, and whether it is expensive. The results of products, reductions
// and whatever has Flops() are; so is a bind that had to be built, since an append starts from it;
// and so is any whose effort, with that of the cheap steps before it, is many times its size.
void EstimateEfforts(Draft& draft);

// The same for one operator before any planning, on the guess that cell-wise ones will fuse.
double EffortOf(const Node& node);

}  // namespace weir

#endif  // WEIR_PLANNER_PASSES_EFFORT_H_
