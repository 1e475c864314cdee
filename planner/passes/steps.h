// From groups of vertices to steps.

#ifndef WEIR_PLANNER_PASSES_STEPS_H_
#define WEIR_PLANNER_PASSES_STEPS_H_

#include "planner/passes/draft.h"

namespace weir {

// Makes a step of each group that a root needs, depth first.
void MakeSteps(Draft& draft);

}  // namespace weir

#endif  // WEIR_PLANNER_PASSES_STEPS_H_
