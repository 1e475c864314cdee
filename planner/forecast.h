// How many nodes a cut into panels would come to, found from a few of the panels.

#ifndef WEIR_PLANNER_FORECAST_H_
#define WEIR_PLANNER_FORECAST_H_

#include <cstddef>
#include <optional>
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "planner/cancellation.h"
#include "planner/rewrites.h"

namespace weir {

using MakePanel = absl::FunctionRef<Matrix(size_t index)>;
using SplitNode = absl::FunctionRef<std::optional<Replacement>(const NodePtr&)>;

// An error if `count` panels would have more than `most_nodes` nodes, once `split` has answered
// their requests for rows. It errs on the low side, and lets a few panels pass unseen: the walk
// counts the nodes in any case.
absl::Status CheckPanelNodes(size_t count, MakePanel panel, SplitNode split, size_t most_nodes,
                             CancellationPoll& poll);

}  // namespace weir

#endif  // WEIR_PLANNER_FORECAST_H_
