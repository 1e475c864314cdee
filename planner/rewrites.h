// Cheaper ways to the same value.

#ifndef WEIR_PLANNER_REWRITES_H_
#define WEIR_PLANNER_REWRITES_H_

#include <optional>

#include "absl/container/flat_hash_map.h"
#include "lineage/node.h"
#include "ops/products.h"
#include "planner/options.h"
#include "planner/partitions.h"

namespace weir {

// An equivalent of a node that does not use it.
struct Replacement {
  Matrix matrix;
  // It is cached under the key of the node that it replaces, where a request with one more part
  // finds it.
  bool takes_key = false;
};

// For one request. Where a rule changes the order of additions, it looks only at the node and at
// the runtime's constants, so every request takes a node apart in the same way.
class Rewriter {
 public:
  explicit Rewriter(const PlanOptions& options) : options_(options), partitions_(options) {}

  std::optional<Replacement> Rewrite(const Node& node);
  Partitions& partitions() { return partitions_; }

 private:
  std::optional<Replacement> TakeApart(const Node& node);
  std::optional<Replacement> TurnRound(const ProductNode& product) const;
  NodePtr HeadOf(const Partition& partition);
  std::optional<Replacement> Flatten(const Node& bind);
  std::optional<Replacement> SplitProduct(const ProductNode& product);
  std::optional<Replacement> SplitInner(const ProductNode& product);
  std::optional<Replacement> SplitGram(const ProductNode& product);
  std::optional<Replacement> SplitOuter(const ProductNode& product, int operand);
  std::optional<Replacement> SplitReduction(const Node& node);

  const PlanOptions& options_;
  Partitions partitions_;
  absl::flat_hash_map<std::pair<Key, Side>, NodePtr> heads_;  // By their last parts.
};

}  // namespace weir

#endif  // WEIR_PLANNER_REWRITES_H_
