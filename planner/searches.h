// A *search* is a TopK of cell-wise work on a product, and its *corpus* is the operand that has a
// line for each score that is ranked. These rewrites take a search apart where its product is taken
// apart, and turn it where that is turned, so they change no bit.

#ifndef WEIR_PLANNER_SEARCHES_H_
#define WEIR_PLANNER_SEARCHES_H_

#include <optional>
#include <vector>
#include "absl/container/node_hash_map.h"
#include "planner/rewrites.h"
#include "weir/sorting.h"

namespace weir {

// The best k of each line, from the best of its parts. Those are in order along `side`, so the
// earlier wins a tie, and their indices count from the start of the whole.
TopKResult BestOfParts(absl::Span<const TopKResult> parts, int64_t k, Side side);

// Some neighbouring parts of a corpus that is a bind.
struct Shard {
  NodePtr cells;  // The stored matrix that most of it comes from.
  Range range;
  TopKResult best;  // Its indices count from its own start.
};

// For one request.
class Searches {
 public:
  Searches(const PlanOptions& options, Rewriter& rewriter)
      : options_(options), rewriter_(rewriter) {}

  // None, or at least two.
  absl::Span<const Shard> ShardsOf(const Node& top_k);

  // For any node.
  std::optional<Replacement> Rewrite(const Node& node);

 private:
  std::optional<Replacement> TurnExtremeRound(const Node& reduction);
  std::vector<Shard> CutsOf(const NodePtr& scores, Side side);
  Matrix Lines(const NodePtr& node, Side side, Range range, int& reach);
  Matrix LinesOfBind(const Node& bind, Side side, Range range, int& reach);
  NodePtr DefinitionOf(const Node& node);
  std::optional<Matrix> Transposed(const NodePtr& scores);

  const PlanOptions& options_;
  Rewriter& rewriter_;
  absl::node_hash_map<Key, std::vector<Shard>> shards_;
  absl::flat_hash_map<Key, NodePtr> definitions_;
};

inline bool IsResultOfTopK(const Node& node) {
  return node.kind() == Op::kOutput && node.inputs()[0]->kind() == Op::kTopK;
}

}  // namespace weir

#endif  // WEIR_PLANNER_SEARCHES_H_
