// How the results of one call share PlanOptions::most_nodes.

#ifndef WEIR_PLANNER_ALLOWANCE_H_
#define WEIR_PLANNER_ALLOWANCE_H_

#include <algorithm>
#include <cstddef>
#include <vector>
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "planner/graph.h"

namespace weir {

absl::Status TooManyNodesError(size_t most_nodes);

// Follows a walk that takes one result after another. Only the nodes of those that succeed count.
// The vertices that a failed one leaves are *spare*: they stay in the graph, so that no other walks
// them again, and count once a result that succeeds needs them.
class Allowance {
 public:
  Allowance(size_t most_nodes, size_t roots) : most_nodes_(most_nodes), roots_(roots) {}

  // The most nodes that the current result may add.
  size_t left() const { return std::min(most_nodes_ - granted_, most_each_); }
  // Counts a node that its walk has come to, and says whether the walk may go on. Once one result
  // has been refused for its size, walks go twice as far as they could succeed. That shows which
  // inner nodes are too large by themselves, and so spares the walks of other results on them.
  bool Count() { return ++walked_ / (has_refused_ ? 2 : 1) <= left(); }
  size_t walked() const { return walked_; }

  // Ends a result whose walk has reached these vertices, unless it needs more nodes than are left.
  bool Grant(const Graph& graph, absl::Span<const int> roots);
  // Ends one that has failed.
  void Refuse(const Graph& graph);

  bool has_spares() const { return spare_nodes_ > 0; }
  bool has_too_many_spares() const { return spare_nodes_ > most_nodes_; }
  // Takes the spare vertices out of the graph, but for inputs, which a probe may have counted on.
  // Gives each vertex's new index, or -1.
  std::vector<int> DropSpares(Graph& graph);

 private:
  // Counts the spare vertices below `roots` as needed, and gives their nodes. It changes nothing if
  // those are more than are left.
  size_t TakeSpares(const Graph& graph, absl::Span<const int> roots);

  const size_t most_nodes_;
  const size_t roots_;
  size_t granted_ = 0;
  size_t most_each_ = most_nodes_;
  size_t walked_ = 0;
  size_t spare_nodes_ = 0;
  size_t wasted_ = 0;  // Nodes walked for results that failed.
  bool has_refused_ = false;
  size_t granted_vertices_ = 0;  // Until the first failure.
  std::vector<bool> is_spare_;   // By vertex, after it.
};

}  // namespace weir

#endif  // WEIR_PLANNER_ALLOWANCE_H_
