// Keeping few of a long plan's values alive.

#ifndef WEIR_PLANNER_PASSES_ORDER_H_
#define WEIR_PLANNER_PASSES_ORDER_H_

#include "planner/passes/draft.h"

namespace weir {

// Moves each step that frees as much as it writes up to where its inputs are ready. Depth first
// alone would run the longer of two chains to its end, with every value waiting for the other.
void HoistConsumers(Draft& draft);

}  // namespace weir

#endif  // WEIR_PLANNER_PASSES_ORDER_H_
