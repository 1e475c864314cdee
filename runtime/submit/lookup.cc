#include "runtime/submit/lookup.h"

#include "absl/container/flat_hash_set.h"
#include "lineage/task_call.h"
#include "planner/graph.h"

namespace weir {

Origin OriginOf(const Node& node) {
  const Op op = node.kind();
  if (op == Op::kInput) return Origin::kHost;
  if (op == Op::kHeld || KeeperOf(node).first != &node) return Origin::kHeld;
  return IsSource(node) || !node.results().empty() ? Origin::kUnstored : Origin::kComputed;
}

FoundValue FindValue(const Node& node, ValueStore& store, const Account& account, bool reuses) {
  const Origin origin = OriginOf(node);
  if (origin == Origin::kUnstored) return {};
  const auto [keeper, index] = KeeperOf(node);
  if (const auto kept = keeper->FindAttachment(&store))
    return {kept->claims[index].value(), /*is_attached=*/true};
  if (const auto elsewhere = origin != Origin::kHost ? keeper->FindAttachment(nullptr) : nullptr) {
    if (auto copy = store.Peek(elsewhere->claims[index]->original().key)) return {std::move(copy)};
  }
  const bool may_be_listed =
      origin == Origin::kHost ? !node.is_unique() : origin == Origin::kComputed && reuses;
  return {may_be_listed ? store.Peek(account.Namespaced(node.key())) : nullptr};
}

bool AwaitsDefer(absl::Span<const Matrix> matrices) {
  absl::flat_hash_set<const Node*> seen;
  std::vector<const Node*> pending;
  for (const Matrix& matrix : matrices) pending.push_back(NodeOf(matrix).get());
  while (!pending.empty()) {
    const Node& node = *pending.back();
    pending.pop_back();
    if (!seen.insert(&node).second) continue;
    if (const auto kept = node.FindAttachment(nullptr)) {
      if (kept->claims.back()->awaits_defer()) return true;
    } else {
      for (const NodePtr& input : node.inputs()) pending.push_back(input.get());
    }
  }
  return false;
}

}  // namespace weir
