// Seeing a matrix as parts, so that the bind of them need not be built.

#ifndef WEIR_PLANNER_PARTITIONS_H_
#define WEIR_PLANNER_PARTITIONS_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "lineage/node.h"
#include "ops/binds.h"
#include "planner/options.h"
#include "weir/structure.h"

namespace weir {

// One or more parts, none empty.
struct Partition {
  void Add(NodePtr part);
  Range RangeOf(size_t part) const { return {part == 0 ? 0 : ends[part - 1], ends[part]}; }
  // The parts that overlap `range`, cut to fit it.
  Partition Within(Range range) const;
  Matrix Bound() const;
  // Whether `operand` may be read again for each part.
  bool Outweighs(const Node& operand) const;

  Side side;
  Nodes parts;
  std::vector<int64_t> ends;
};

// Some rows or columns of `node`, whose `partition` along that side may be null.
NodePtr Lines(const NodePtr& node, const Partition* partition, Side side, Range range);

// Whether it is A B' of a bind. That is taken apart whatever its size, since a search needs only
// the best of each part.
bool ScoresBind(const Node& node);

// For one request. Finds the parts that ops/binds.h allows for. Each has the key that the same
// operators on that part alone would have. Nothing here depends on what is cached or held.
class Partitions {
 public:
  explicit Partitions(const PlanOptions& options)
      : most_joined_bytes_(options.most_joined_bytes()) {}

  // Whether its result may be joined from parts, which needs both at once.
  bool MayJoin(const Node& node) const {
    return node.shape().bytes() <= most_joined_bytes_ || ScoresBind(node);
  }
  // Null if it has none along that side.
  const Partition* Of(const NodePtr& node, Side side);
  // `node`'s operator on the parts of its inputs.
  std::optional<Partition> Spread(const Node& node, Side side);

 private:
  std::optional<Partition> SpreadAligned(const Node& node, Side side);
  std::optional<Partition> SpreadSlice(const Node& node, Side side);

  const size_t most_joined_bytes_;
  absl::node_hash_map<Key, std::optional<Partition>> known_;
};

}  // namespace weir

#endif  // WEIR_PLANNER_PARTITIONS_H_
