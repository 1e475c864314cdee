// What the planner knows of solvers.

#ifndef WEIR_OPS_SOLVERS_H_
#define WEIR_OPS_SOLVERS_H_

#include <optional>

#include "lineage/node.h"

namespace weir {

// A Solve() or an Inverse() in two steps, of which the first depends on the matrix alone, and so is
// shared by all that solve with it. Nothing for any other node, nor for a system so small that one
// step of a GPU solves it, or a batch of its like.
std::optional<Matrix> ByFactors(const Node& node);

}  // namespace weir

#endif  // WEIR_OPS_SOLVERS_H_
