// Decides which vertices are stored, and which step computes each.

#ifndef WEIR_PLANNER_FUSION_H_
#define WEIR_PLANNER_FUSION_H_

#include <optional>
#include <vector>

#include "planner/graph.h"
#include "planner/space.h"

namespace weir {

struct Group {
  Cluster cluster;
  std::optional<Space> space;  // Set if it can be a generated kernel. Otherwise it has one member.
};

struct Grouping {
  static constexpr int kNone = -1;

  std::vector<Group> groups;  // Without a cycle among them. Some may be unused.
  // For each vertex, the group that has it as an output. Views count as groups here.
  std::vector<int> home;
};

// Takes time linear in the graph. A vertex joins the kernel that uses it, is computed again in each
// of several if that moves fewer bytes than storing it, and kernels that read the same matrix
// merge. Vertices marked in `kept_apart` join nothing.
Grouping Fuse(const Graph& graph, const PlanOptions& options, std::vector<bool> kept_apart);

}  // namespace weir

#endif  // WEIR_PLANNER_FUSION_H_
