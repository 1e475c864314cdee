// Which operators can share one fused kernel.

#ifndef WEIR_PLANNER_PASSES_SPACE_H_
#define WEIR_PLANNER_PASSES_SPACE_H_

#include <cstdint>
#include <optional>

#include "absl/container/inlined_vector.h"
#include "planner/graph.h"

namespace weir {

inline Role RoleOf(const Vertex& vertex) {
  return vertex.claim ? Role::kNone : vertex.node->def().FusionRole(*vertex.node);
}

// Vertices that one step computes.
struct Cluster {
  using Indices = absl::InlinedVector<int, 8>;

  Indices members;               // The first one decides the number of rows.
  Indices inputs;                // What they read, less sources that the kernel computes.
  Indices outputs;               // The members that are stored.
  bool uses_row_result = false;  // A member takes a row reduction or product from another.
};

// What a fused kernel loops over. Each value in it has 1 row or `rows`, and 1 column, `narrow`
// columns or `cols`.
struct Space {
  int64_t rows = 0;
  int64_t cols = 1;
  int64_t narrow = 1;
};

// Nothing if the members have no common space, or if the kernel would be too large to be fast.
std::optional<Space> SpaceOf(const Graph& graph, const Cluster& cluster);

}  // namespace weir

#endif  // WEIR_PLANNER_PASSES_SPACE_H_
