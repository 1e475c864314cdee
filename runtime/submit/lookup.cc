#include "runtime/submit/lookup.h"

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

}  // namespace weir
