// Cheaper ways to the same value.

#ifndef WEIR_PLANNER_REWRITES_H_
#define WEIR_PLANNER_REWRITES_H_

#include <optional>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "lineage/node.h"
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

// For one request. Rules look at the graph and the options, never at what is cached.
class Rewriter {
 public:
  explicit Rewriter(const PlanOptions& options) : options_(options) {}

  std::optional<Replacement> Rewrite(const Node& node);

 private:
  class Product;

  NodePtr HeadOf(const Partition& partition);
  const Partition* OfRepeated(const NodePtr& node, Side side);
  std::optional<Replacement> SplitProduct(const Node& node);
  std::optional<Replacement> SplitInner(const Product& product);
  std::optional<Replacement> SplitGram(const Product& product);
  std::optional<Replacement> SplitOuter(const Product& product, int operand);
  std::optional<Replacement> SplitAggregate(const Node& node, Side side);
  std::optional<Partition> Flattened(const Partition& partition);

  const PlanOptions& options_;
  Partitions partitions_;
  absl::flat_hash_set<Key> left_whole_;
  absl::flat_hash_map<std::pair<Key, Side>, NodePtr> heads_;  // By their last parts.
};

}  // namespace weir

#endif  // WEIR_PLANNER_REWRITES_H_
