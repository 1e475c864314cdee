#include "runtime/submit/claimer.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "lineage/task_call.h"
#include "planner/keeping.h"
#include "runtime/submit/destination.h"
#include "runtime/submit/lookup.h"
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

Graph Claimer::Gather(absl::Span<const NodePtr> roots, const PlanOptions& options) {
  Graph graph = weir::Gather(roots, options, [this](const NodePtr& node) { return Probe(node); });
  auto next = fresh_.begin();
  for (auto vertex = graph.vertices.begin(); next != fresh_.end(); ++vertex) {
    vertex->is_fresh = vertex->node == *next;
    if (vertex->is_fresh) ++next;
  }
  KeepReusableProducts(options, destination_.products, graph);
  return graph;
}

// False if its step has been skipped for a cancelled request.
bool Claimer::CountOn(const Claim& claim) {
  return claim->has_succeeded() || admission_.demands.emplace_back(claim.value());
}

// Null if it is another runtime's.
Destination* Claimer::HolderOf(const Claim& claim) const {
  if (&claim->store() == &store_) return &destination_;
  for (Destination* sibling : destination_.siblings) {
    if (&claim->store() == &sibling->actor->store()) return sibling;
  }
  return nullptr;
}

bool Claimer::IsAnothers(const Claim& claim) const {
  const Share* const owner = claim->owner();
  return owner != nullptr && owner != admission_.job->account().share(HolderOf(claim)->index).get();
}

// The request could compute a checkpoint itself, and so takes no risk with one.
bool Claimer::MayStartFrom(const Claim& checkpoint) {
  if (checkpoint->is_private_work() && admission_.job->caller_event() == nullptr) return false;
  return !IsAnothers(checkpoint) && !checkpoint->has_failed() && CountOn(checkpoint);
}

absl::StatusOr<Claim> Claimer::Probe(const NodePtr& node) {
  const Origin origin = OriginOf(*node);
  if (origin == Origin::kUnstored) return Claim();
  if (origin == Origin::kHost) return ClaimInput(*node);
  if (origin == Origin::kHeld) {
    const auto [keeper, index] = KeeperOf(*node);
    return ClaimAttached(*keeper, index);
  }
  if (const auto kept = node->FindAttachment(&store_); kept && MayStartFrom(kept->claims[0])) {
    borrows_ |= kept->claims[0]->is_private_work();
    if (kept->is_checkpoint) trail_.Reach(*node, *kept);
    return kept->claims[0];
  }
  Claim shared = FindShared(node->key());
  if (!shared) return ProbeSiblings(*node);
  trail_.Follow(shared->provenance().trail);
  return shared;
}

absl::StatusOr<Claim> Claimer::ProbeSiblings(const Node& node) {
  if (destination_.siblings.empty()) return Claim();
  if (const auto branch = branches_.find(node.key()); branch != branches_.end())
    return ClaimAttached(*NodeOf(branch->second), 0);
  const size_t bytes = node.shape().bytes();
  if (bytes > MostFetchedBytes(destination_.actor->budget())) return Claim();
  const Key key = admission_.job->account().Namespaced(node.key());
  for (Destination* sibling : destination_.siblings) {
    if (sibling->actor->is_lost()) continue;
    ValueStore& store = sibling->actor->store();
    if (const auto kept = node.FindAttachment(&store); kept && MayStartFrom(kept->claims[0])) {
      if (kept->is_checkpoint) trail_.Reach(node, *kept);
      return Replicate(*sibling, kept->claims[0]);
    }
    const std::shared_ptr<Value> seen = reuses_ ? store.Peek(key) : nullptr;
    if (seen == nullptr || !IsReadyToCopy(*seen) ||
        CopySeconds(*sibling, destination_, bytes) >= RecomputeSeconds(node, *seen, destination_))
      continue;
    const Claim cached = store.Find(key);
    if (cached.value() != seen) continue;
    sibling->actor->Admit({.hits = {seen}});
    trail_.Follow(cached->provenance().trail);
    return Fetch(*sibling, cached, key, cached->provenance());
  }
  return Claim();
}

// The copy is cached whether or not the request reuses, as an input's upload is kept.
absl::StatusOr<Claim> Claimer::Replicate(Destination& holder, const Claim& held) {
  const Original& original = held->original();
  return Fetch(holder, held, original.key,
               {.name = held->provenance().name,
                .shape = held->provenance().shape,
                .anchors = original.anchor_owner.anchors()});
}

absl::StatusOr<Claim> Claimer::Fetch(Destination& holder, const Claim& value, const Key& key,
                                     Provenance provenance) {
  const bool is_private = IsAnothers(value) || value->is_private_work();
  borrows_ |= is_private;
  if (Claim found = store_.Find(key); found && CountOn(found)) return found;
  std::unique_lock lock(destination_.commit_mutex, std::defer_lock);
  if (!is_committing_) lock.lock();
  if (destination_.is_closed) return ShutDownError();
  if (Claim found = store_.Find(key); found && CountOn(found)) return found;

  Job& job = *admission_.job;
  provenance.is_expensive = true;
  provenance.host_seconds = CopySeconds(holder, destination_, provenance.shape.bytes());
  provenance.due = job.due();
  Claim copy =
      store_.Create(key, std::move(provenance), /*listed=*/!is_private,
                    value->owner() != nullptr ? job.share() : nullptr, value->awaits_user());
  if (is_private) copy->MarkPrivateWork();
  if (value->awaits_defer()) copy->MarkAwaitingDefer();
  CountOn(copy);
  const JobPtr fetcher = job.MakeHelper(destination_.index, destination_.actor->Withdrawer());
  const JobPtr supplier = job.MakeHelper(holder.index, holder.actor->Withdrawer());
  // Others may come to share this copy, and closing the tenant must not wait for it.
  if (value->owner() == nullptr) {
    fetcher->set_share(nullptr);
    supplier->set_share(nullptr);
  }
  Supply(holder, value, destination_, supplier, StartFetch(destination_, copy, fetcher, supplier));
  job.Lead(fetcher);
  return copy;
}

Claim Claimer::ClaimInput(Node& input) {
  if (const auto kept = input.FindAttachment(&store_)) return kept->claims[0];
  // Those with one key must come to one value.
  std::unique_lock lock(destination_.commit_mutex, std::defer_lock);
  if (!input.is_unique()) lock.lock();
  const Key key = admission_.job->account().Namespaced(input.key());
  if (const Claim found = input.is_unique() ? Claim() : store_.Find(key))
    return input.AttachInput(found);
  new_input_bytes_ += input.shape().bytes();
  if (input.is_unique() && !input.was_sent()) fresh_.push_back(&input);
  return input.AttachInput(store_.CreateInput(key, input.shape(), input.payload(),
                                              !input.is_unique(), admission_.job->share()));
}

absl::StatusOr<Claim> Claimer::ClaimAttached(const Node& node, size_t index) {
  const auto kept = node.FindAttachment(nullptr);
  if (kept == nullptr) return Claim();
  const bool is_task = node.kind() == Op::kTask;
  const Claim& verdict = kept->claims.back();
  const bool is_coming = CountOn(verdict);
  if (is_task && (!is_coming || (verdict->has_failed() && !verdict->was_attempted())))
    return Claim();
  Destination* const holder = HolderOf(verdict);
  if (holder == nullptr) {
    return absl::FailedPreconditionError(
        absl::StrCat(is_task ? "the output of " + node.name() : "a materialised matrix",
                     " is held by another runtime; Submit it there, and use FromHost"));
  }
  if (verdict->has_failed()) return verdict->failure();
  if (!is_coming) {
    return absl::CancelledError(
        "a materialised matrix is not computed: its call was cancelled, or its tenant was closed");
  }
  // What a task has made cannot be made again, so an account that shares it holds it.
  if (is_task && IsAnothers(kept->claims[index])) kept->claims[index]->owners().AddRuntimeForGood();
  WEIR_RETURN_IF_ERROR((is_task ? kept->claims[index] : verdict)->CheckNotRevoked());
  borrows_ |= IsAnothers(kept->claims[index]) || verdict->is_private_work();
  return holder == &destination_ ? kept->claims[index] : Replicate(*holder, kept->claims[index]);
}

Claim Claimer::FindShared(const Key& key) {
  Claim claim = reuses_ ? store_.Find(admission_.job->account().Namespaced(key)) : Claim();
  if (!claim || !CountOn(claim)) return {};
  admission_.hits.push_back(claim.value());
  return claim;
}

}  // namespace weir
