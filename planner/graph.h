// The part of a lineage that one request has to compute.

#ifndef WEIR_PLANNER_GRAPH_H_
#define WEIR_PLANNER_GRAPH_H_

#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "lineage/node.h"
#include "planner/options.h"

namespace weir {

struct Vertex {
  Node* node = nullptr;
  absl::InlinedVector<int, 2> inputs;
  Claim claim;  // If set, the value exists or is on its way, and the vertex has no inputs.
  bool must_store = false;
  bool awaits_user = false;  // It comes from a blocking task that may not have ended.
  bool is_fresh = false;     // An input that no request has used, with a key of its own.
  bool is_leased = false;    // Its value is on the device, outside the budget.
  int distance = 0;          // From kept values. See keeping.h.
  size_t nodes = 1;          // Its own, and those that were rewritten into it.
  // The node that this one was rewritten from, if the value is to be cached under its key.
  const Node* replaced = nullptr;

  const Node& known_as() const { return replaced != nullptr ? *replaced : *node; }
  bool is_read_in_place() const { return !claim && !must_store && IsView(*node); }
  Op op() const { return node->kind(); }
  const Shape& shape() const { return node->shape(); }
};

// Valid while the root nodes live.
struct Graph {
  // A value to keep for a node, so that a loop does not start over.
  struct Checkpoint {
    NodePtr node;
    int vertex;
  };

  // Gives every root this error.
  void Cancel(const absl::Status& cause);

  absl::Status cancellation;     // Set if its planning was given up.
  std::vector<Vertex> vertices;  // One for each key, after its inputs.
  std::vector<absl::StatusOr<int>> roots;
  std::vector<Checkpoint> checkpoints;
  std::vector<NodePtr> rewritten;  // Owns the nodes that rewrites made.
};

// Claims a node's value if there is one. An error fails the roots that need the node.
using Probe = absl::FunctionRef<absl::StatusOr<Claim>(const NodePtr&)>;

// Walks down from the roots as far as claimed values, without recursion. A root that fails leaves
// no vertices but inputs, and its nodes do not count against PlanOptions::most_nodes. Requests for
// the panels of one result succeed or fail together.
Graph Gather(absl::Span<const NodePtr> roots, const PlanOptions& options, Probe probe);

}  // namespace weir

#endif  // WEIR_PLANNER_GRAPH_H_
