#include "runtime/claimer.h"

#include "absl/strings/str_cat.h"
#include "lineage/task_call.h"

namespace weir {

Graph Claimer::Gather(absl::Span<const NodePtr> roots, const PlanOptions& options) {
  Graph graph = weir::Gather(roots, options, [this](const NodePtr& node) { return Probe(node); });
  auto next = fresh_.begin();
  for (auto vertex = graph.vertices.begin(); next != fresh_.end(); ++vertex) {
    vertex->is_fresh = vertex->node == *next;
    if (vertex->is_fresh) ++next;
  }
  return graph;
}

// False if its step has been skipped for a cancelled request.
bool Claimer::CountOn(const Claim& claim) {
  return claim->has_succeeded() || admission_.demands.emplace_back(claim.value());
}

bool Claimer::IsAnothers(const Claim& claim) const {
  return claim->owner() != nullptr && claim->owner() != admission_.job->work().share.get();
}

// The request could compute a checkpoint itself, and so takes no risk with one.
bool Claimer::MayStartFrom(const Claim& checkpoint) {
  if (checkpoint->is_private_work() && admission_.job->work().gate == nullptr) return false;
  return !IsAnothers(checkpoint) && !checkpoint->has_failed() && CountOn(checkpoint);
}

absl::StatusOr<Claim> Claimer::Probe(const NodePtr& node) {
  const Op op = node->op().op;
  if (op == Op::kInput) return ClaimInput(*node);
  const auto [keeper, index] = KeeperOf(*node);
  if (op == Op::kHeld || keeper != node.get()) return ClaimAttached(*keeper, index);
  if (IsSource(*node) || !node->results().empty()) return Claim();
  if (const auto kept = node->FindAttachment(&store_); kept && MayStartFrom(kept->claims[0])) {
    borrows_ |= kept->claims[0]->is_private_work();
    if (kept->is_checkpoint) trail_.Reach(*node, *kept);
    return kept->claims[0];
  }
  Claim shared = FindShared(node->key());
  if (shared) trail_.Follow(shared->provenance().trail);
  return shared;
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
  if (input.is_unique()) fresh_.push_back(&input);
  return input.AttachInput(store_.CreateInput(key, input.shape(), input.payload(),
                                              !input.is_unique(), admission_.job->work().share));
}

absl::StatusOr<Claim> Claimer::ClaimAttached(const Node& node, size_t index) {
  const auto kept = node.FindAttachment(nullptr);
  if (kept == nullptr) return Claim();
  const bool is_task = node.op().op == Op::kTask;
  const Claim& verdict = kept->claims.back();
  const bool is_coming = CountOn(verdict);
  if (is_task && (!is_coming || (verdict->has_failed() && !verdict->was_attempted())))
    return Claim();
  if (&verdict->store() != &store_) {
    return absl::FailedPreconditionError(
        absl::StrCat(is_task ? "the output of " + node.name() : "a materialised matrix",
                     " is held by another device or runtime; Submit it there, and use FromHost"));
  }
  if (verdict->has_failed()) return verdict->failure();
  if (!is_coming) return StoppedError();
  borrows_ |= IsAnothers(kept->claims[index]) || verdict->is_private_work();
  return kept->claims[index];
}

Claim Claimer::FindShared(const Key& key) {
  Claim claim = reuses_ ? store_.Find(admission_.job->account().Namespaced(key)) : Claim();
  if (!claim || !CountOn(claim)) return {};
  admission_.hits.push_back(claim.value());
  return claim;
}

}  // namespace weir
