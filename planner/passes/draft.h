// A plan in the making, which each pass takes a step further. plan.cc lists them.

#ifndef WEIR_PLANNER_PASSES_DRAFT_H_
#define WEIR_PLANNER_PASSES_DRAFT_H_

#include <optional>
#include <vector>
#include "planner/passes/space.h"
#include "planner/plan.h"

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

// A pass sees only what the graph's signature covers, since its plan will serve other requests.
struct Draft {
  // How the request uses a vertex.
  struct Uses {
    int readers = 0;  // Once for each input of another vertex that it is.
    int level = 0;    // The most vertices on a way from it to a root.
    bool is_root = false;
    bool is_kept_apart = false;  // It joins no fused kernel.
  };

  const Graph& graph;
  const PlanOptions& options;
  std::vector<Uses> uses;  // By vertex.
  Grouping grouping;
  Plan plan;
};

using Pass = void (*)(Draft& draft);

}  // namespace weir

#endif  // WEIR_PLANNER_PASSES_DRAFT_H_
