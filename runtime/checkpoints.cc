#include "runtime/checkpoints.h"

#include <algorithm>
#include <utility>

namespace weir {

void CheckpointTrail::Reach(const NodePtr& node, const Attachment& checkpoint) {
  ancestors_.push_back({node, checkpoint.generation});
  ancestors_.insert(ancestors_.end(), checkpoint.ancestors.begin(), checkpoint.ancestors.end());
  generation_ = std::max(generation_, checkpoint.generation + 1);
  starts_.insert(node.get());
}

void CheckpointTrail::Place(Node& node, Claim claim) {
  constexpr int64_t kGenerationsKept = 8;
  if (!std::exchange(is_pruned_, true)) {
    absl::flat_hash_set<const Node*> seen;
    std::erase_if(ancestors_, [&](Attachment::Ancestor& ancestor) {
      const NodePtr old = ancestor.node.lock();
      if (old == nullptr || !old->is_needed() || !seen.insert(old.get()).second) return true;
      if (starts_.contains(old.get())) ancestor.generation = generation_ - 1;
      if (generation_ - ancestor.generation <= kGenerationsKept) return false;
      if (!old->has_handle()) old->DropCheckpoints();
      return true;
    });
  }
  node.Attach({.claims = {std::move(claim)},
               .is_checkpoint = true,
               .generation = generation_,
               .ancestors = ancestors_});
}

}  // namespace weir
