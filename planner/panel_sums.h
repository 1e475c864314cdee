// A reduction, put together from panels that each have some of the cells of every result.

#ifndef WEIR_PLANNER_PANEL_SUMS_H_
#define WEIR_PLANNER_PANEL_SUMS_H_

#include <vector>

#include "base/op.h"
#include "weir/matrix.h"

namespace weir {

// Takes in the panels one after another, so only one partial result is alive. Partial results are
// doubles, as they are inside a kernel. For a variance or a position, the panels must be rows.
Matrix ReducePanels(Reducer reducer, Axis axis, const std::vector<Matrix>& panels);

}  // namespace weir

#endif  // WEIR_PLANNER_PANEL_SUMS_H_
