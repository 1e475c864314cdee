#include "runtime/checkpoints.h"

#include <algorithm>
#include <utility>

namespace weir {

void CheckpointTrail::Reach(const NodePtr& node, const Attachment& checkpoint) {
  ancestors_.push_back({node, checkpoint.generation});
  if (lists_.insert(checkpoint.ancestors).second) {
    ancestors_.insert(ancestors_.end(), checkpoint.ancestors->begin(), checkpoint.ancestors->end());
  }
  generation_ = std::max(generation_, checkpoint.generation + 1);
  starts_.insert(node.get());
}

void CheckpointTrail::Place(Node& node, Claim claim) {
  constexpr int64_t kGenerationsKept = 8;
  if (pruned_ == nullptr) {
    absl::flat_hash_set<const Node*> seen;
    std::erase_if(ancestors_, [&](Attachment::Ancestor& ancestor) {
      const NodePtr old = ancestor.node.lock();
      if (old == nullptr || !old->is_needed() || !seen.insert(old.get()).second) return true;
      if (starts_.contains(old.get())) ancestor.generation = generation_ - 1;
      if (generation_ - ancestor.generation <= kGenerationsKept) return false;
      if (!old->has_handle()) old->DropCheckpoints();
      return true;
    });
    pruned_ = std::make_shared<const Ancestors>(std::move(ancestors_));
  }
  node.Attach({.claims = {std::move(claim)},
               .is_checkpoint = true,
               .generation = generation_,
               .ancestors = pruned_});
}

}  // namespace weir
