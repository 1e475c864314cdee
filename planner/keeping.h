// Which values of a long graph stay with their nodes, so that a loop does not start over.

#ifndef WEIR_PLANNER_KEEPING_H_
#define WEIR_PLANNER_KEEPING_H_

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "base/sightings.h"
#include "planner/graph.h"

namespace weir {

// Follows a walk over one request's nodes, and then chooses.
//
// A *checkpoint* is a value that a later request could start from, because something outside this
// request needs its node, and that is about six steps from the last kept values. A cached value is
// not a kept one, since it may be gone by then.
class Keeping {
 public:
  void Reserve(size_t nodes);
  void NoteUse(const Node& consumer, const Node& input);
  // Each after its inputs.
  void NoteNode(const NodePtr& node, int vertex) { nodes_.push_back({node, vertex}); }

  // For vertices that have moved to these `places`, or are gone if theirs is negative. Gives the
  // nodes that are left.
  std::vector<NodePtr> Renumber(absl::Span<const int> places);

  // Sets the graph's checkpoints, and its vertices' distances.
  void Choose(const PlanOptions& options, Graph& graph);

 private:
  struct Visited {
    NodePtr node;
    int vertex;
  };

  absl::InlinedVector<Visited, 24> nodes_;
  absl::flat_hash_map<const Node*, int> uses_;
};

// Only a product that need not be stored is fused with what reads it. With reuse, this has those
// stored that later requests are likely to ask for: sums over rows, such as X'X, and any that an
// earlier request computed too. Scores for a TopK are never worth it.
void KeepReusableProducts(const PlanOptions& options, Sightings& computed, Graph& graph);

}  // namespace weir

#endif  // WEIR_PLANNER_KEEPING_H_
