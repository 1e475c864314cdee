// Keeping a loop's recent values, and letting go of its old ones.

#ifndef WEIR_RUNTIME_CHECKPOINTS_H_
#define WEIR_RUNTIME_CHECKPOINTS_H_

#include <vector>

#include "absl/container/flat_hash_set.h"
#include "lineage/node.h"

namespace weir {

// A checkpoint goes by itself once no node needs it. But a chain that is built and never submitted,
// like the solution in a solver that reports only its residual, needs every one. So a checkpoint
// with no handle also goes once its loop has made 8 more; that chain is then recomputed, once.
class CheckpointTrail {
 public:
  // The request starts from the checkpoint of `node`.
  void Reach(const NodePtr& node, const Attachment& checkpoint);

  // Keeps `claim` for `node`, as a successor of those reached.
  void Place(Node& node, Claim claim);

 private:
  using Ancestors = std::vector<Attachment::Ancestor>;

  Ancestors ancestors_;
  absl::flat_hash_set<std::shared_ptr<const Ancestors>> lists_;  // Already in `ancestors_`.
  absl::flat_hash_set<const Node*> starts_;                      // Still in use, however old.
  int64_t generation_ = 0;
  std::shared_ptr<const Ancestors> pruned_;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_CHECKPOINTS_H_
