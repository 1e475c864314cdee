#include "runtime/submit/checkpoints.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "runtime/tuning.h"

namespace weir {

void CheckpointTrail::Reach(const Node& node, const Attachment& checkpoint) {
  Follow(checkpoint.trail);
  starts_.insert(&node);
}

void CheckpointTrail::Follow(const std::shared_ptr<const Trail>& trail) {
  if (trail != nullptr) followed_.insert(trail);
}

std::shared_ptr<const Trail> CheckpointTrail::Extend(
    const std::vector<Graph::Checkpoint>& added) const {
  const bool adds = !added.empty();
  if (!adds && followed_.size() <= 1) return followed_.empty() ? nullptr : *followed_.begin();
  int64_t generation = 0;
  absl::flat_hash_map<NodePtr, int64_t> generations;
  for (const std::shared_ptr<const Trail>& trail : followed_) {
    generation = std::max(generation, trail->generation);
    for (const Trail::Mark& mark : trail->marks) {
      NodePtr node = mark.node.lock();
      if (node == nullptr || !node->is_needed()) continue;
      int64_t& latest = generations[std::move(node)];
      latest = std::max(latest, mark.generation);
    }
  }
  for (const Graph::Checkpoint& checkpoint : added) generations[checkpoint.node] = generation;
  auto trail = std::make_shared<Trail>(Trail{.generation = generation + (adds ? 1 : 0)});
  for (auto& [node, own] : generations) {
    if (starts_.contains(node.get())) own = std::max(own, generation - 1);
    if (generation - own <= kCheckpointsKept) {
      trail->marks.push_back({node, own});
    } else if (!node->has_handle()) {
      node->DropCheckpoints();
    }
  }
  return trail;
}

}  // namespace weir
