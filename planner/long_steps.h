// Steps that would keep a device for long, during which nothing can cancel them or pass them.

#ifndef WEIR_PLANNER_LONG_STEPS_H_
#define WEIR_PLANNER_LONG_STEPS_H_

#include <vector>
#include "absl/status/statusor.h"
#include "lineage/node.h"
#include "planner/options.h"

namespace weir {

// For a node that is not cut to fit the budget, whether it `fits` or not: where to cut its rows so
// that each step is short. Empty if it is short as it is, or cannot be cut. A reduction that does
// not fit is also cut until its partial states do.
//
// Memory bounds the length of every step but a generated kernel's, which can reduce cells that are
// never stored. One of those is an error if it is past kMostUnstoredSeconds.
absl::StatusOr<std::vector<Range>> CutsForTime(const Node& node, bool fits,
                                               const PlanOptions& options);

}  // namespace weir

#endif  // WEIR_PLANNER_LONG_STEPS_H_
