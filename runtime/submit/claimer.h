// Finds and claims what a request need not compute, such as a loop's recent values.

#ifndef WEIR_RUNTIME_SUBMIT_CLAIMER_H_
#define WEIR_RUNTIME_SUBMIT_CLAIMER_H_

#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/inlined_vector.h"
#include "planner/graph.h"
#include "runtime/submit/destination.h"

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

// Parts of a request that other devices have started: their held matrices, by key.
using StartedBranches = absl::flat_hash_map<Key, Matrix>;

// For one request. It adds the hits and demands to `admission`, whose job is set.
class Claimer {
 public:
  Claimer(Destination& destination, bool reuses, const StartedBranches& branches,
          Admission& admission)
      : destination_(destination),
        store_(destination.actor->store()),
        reuses_(reuses),
        branches_(branches),
        admission_(admission) {}

  // Gathers the graph, and marks its fresh inputs.
  Graph Gather(absl::Span<const NodePtr> roots, const PlanOptions& options);

  // For a value that cannot be computed again: a materialised one, or a task's that runs once.
  absl::StatusOr<Claim> ClaimAttached(const Node& node, size_t index);
  Claim FindShared(const Key& key);

  // From now on the caller holds the commit mutex.
  void NoteCommit() { is_committing_ = true; }

  const CheckpointTrail& trail() const { return trail_; }
  // Whether it has claimed what another tenant holds, or private work.
  bool borrows() const { return borrows_; }
  size_t new_input_bytes() const { return new_input_bytes_; }

 private:
  absl::StatusOr<Claim> Probe(const NodePtr& node);
  Claim ClaimInput(Node& input);
  absl::StatusOr<Claim> ProbeSiblings(const Node& node);
  absl::StatusOr<Claim> Replicate(Destination& holder, const Claim& held);
  absl::StatusOr<Claim> Fetch(Destination& holder, const Claim& value, const Key& key,
                              Provenance provenance);
  Destination* HolderOf(const Claim& claim) const;
  bool CountOn(const Claim& claim);
  bool IsAnothers(const Claim& claim) const;
  bool MayStartFrom(const Claim& checkpoint);

  Destination& destination_;
  ValueStore& store_;
  const bool reuses_;
  const StartedBranches& branches_;
  Admission& admission_;
  CheckpointTrail trail_;
  absl::InlinedVector<const Node*, 4> fresh_;  // In the order of their vertices.
  size_t new_input_bytes_ = 0;
  bool borrows_ = false;
  bool is_committing_ = false;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_SUBMIT_CLAIMER_H_
