// Steps that do not fit the budget, as sums or stacks of steps on panels of rows.

#ifndef WEIR_PLANNER_PANELS_H_
#define WEIR_PLANNER_PANELS_H_

#include <cstddef>
#include <optional>
#include <vector>

#include "lineage/node.h"

namespace weir {

// Each rule rewrites one node, and leaves *requests for rows* below it, which are rewritten in
// their turn. So nothing recurses, and requests for the same rows are shared by key.
//
// A value is *streamed* if it can exist only as panels: its step does not fit, and it is too large
// to be stacked from them. Its consumers must ask for its rows.

// An equivalent of `node`, if it is such a request or does not fit and can be split.
std::optional<Matrix> SplitIntoPanels(const NodePtr& node, size_t budget);

// The panels of a streamed value, top to bottom. Empty for any other, or if it cannot be split.
std::vector<Matrix> PanelsOfStreamed(const NodePtr& node, size_t budget);

}  // namespace weir

#endif  // WEIR_PLANNER_PANELS_H_
