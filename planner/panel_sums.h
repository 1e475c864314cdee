// A reduction over all cells or down the columns, put together from panels of rows.

#ifndef WEIR_PLANNER_PANEL_SUMS_H_
#define WEIR_PLANNER_PANEL_SUMS_H_

#include <vector>

#include "base/op.h"
#include "weir/matrix.h"

namespace weir {

// Takes in the panels one after another, so only one partial result is alive. Partial results are
// doubles, as they are inside a kernel.
Matrix ReducePanels(Reducer reducer, Axis axis, const std::vector<Matrix>& panels);

}  // namespace weir

#endif  // WEIR_PLANNER_PANEL_SUMS_H_
