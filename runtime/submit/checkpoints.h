// Keeping a loop's recent values, and letting go of its old ones.

#ifndef WEIR_RUNTIME_SUBMIT_CHECKPOINTS_H_
#define WEIR_RUNTIME_SUBMIT_CHECKPOINTS_H_

#include <memory>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "planner/graph.h"

namespace weir {

// For one request. A checkpoint goes by itself once no node needs it. But a chain that is built and
// never submitted, like the solution in a solver that reports only its residual, needs every one.
// So a checkpoint with no handle also goes once its loop has made a few more; that chain is then
// recomputed, once.
class CheckpointTrail {
 public:
  // The request starts from the checkpoint of `node`, or from a cached value with this trail.
  void Reach(const Node& node, const Attachment& checkpoint);
  void Follow(const std::shared_ptr<const Trail>& trail);

  // Drops the old checkpoints, and gives the trail for what the request computes. Null if none.
  std::shared_ptr<const Trail> Extend(const std::vector<Graph::Checkpoint>& added) const;

 private:
  absl::flat_hash_set<std::shared_ptr<const Trail>> followed_;
  absl::flat_hash_set<const Node*> starts_;  // Still in use, however old.
};

}  // namespace weir

#endif  // WEIR_RUNTIME_SUBMIT_CHECKPOINTS_H_
