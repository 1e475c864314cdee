#ifndef WEIR_PLANNER_OPTIONS_H_
#define WEIR_PLANNER_OPTIONS_H_

#include <cstddef>
#include <limits>

namespace weir {

struct PlanOptions {
  bool rewrites = true;
  bool fusion = true;
  bool batching = true;
  bool reuse = true;
  bool keeps_roots = false;  // Each root gets a block of its own, and is never a view of another.
  size_t most_nodes = std::numeric_limits<size_t>::max();
  size_t budget = std::numeric_limits<size_t>::max() / 2;
};

}  // namespace weir

#endif  // WEIR_PLANNER_OPTIONS_H_
