// Cheaper ways to the same value.

#ifndef WEIR_PLANNER_REWRITES_H_
#define WEIR_PLANNER_REWRITES_H_

#include <optional>

#include "lineage/node.h"

namespace weir {

// An equivalent of `node` that does not use it, if a rule applies. Rules look only at the graph,
// never at what is cached, so every request arrives at the same keys.
std::optional<Matrix> Rewrite(const Node& node);

}  // namespace weir

#endif  // WEIR_PLANNER_REWRITES_H_
