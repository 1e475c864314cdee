// Seeing a matrix as parts, so that the bind of them need not be built.

#ifndef WEIR_PLANNER_PARTITIONS_H_
#define WEIR_PLANNER_PARTITIONS_H_

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "lineage/node.h"
#include "weir/structure.h"

namespace weir {

// The side along which parts add up.
enum class Side : uint8_t { kRows, kCols };

inline Side Other(Side side) { return side == Side::kRows ? Side::kCols : Side::kRows; }
inline int64_t Length(const Shape& shape, Side side) {
  return side == Side::kRows ? shape.rows : shape.cols;
}

// One or more parts, none empty.
struct Partition {
  static constexpr size_t kManyParts = 64;

  void Add(NodePtr part);
  Range RangeOf(size_t part) const { return {part == 0 ? 0 : ends[part - 1], ends[part]}; }
  // The parts that overlap `range`, cut to fit it.
  Partition Within(Range range) const;
  Matrix Bound() const;
  // Whether an operator may run once for each part: they are few, or each is worth a launch.
  bool IsCoarse() const;
  // Whether `operand` may be read again for each part.
  bool Outweighs(const Node& operand) const;

  Side side;
  Nodes parts;
  std::vector<int64_t> ends;
};

// Some rows or columns of `node`, whose `partition` along that side may be null.
NodePtr Cut(const NodePtr& node, const Partition* partition, Side side, Range range);

// For one request. A matrix has parts if it is a bind, or comes row by row or column by column from
// one. Each part has the key that the same operators on that part alone would have.
//
// A matrix that is seen through is never computed, and so never becomes a loop's checkpoint. One
// that could is therefore left whole.
class Partitions {
 public:
  // Null if it has none that IsCoarse().
  const Partition* Of(const NodePtr& node, Side side, int reach = Node::kBindReach);
  // The same, but also for the latest of any number of appends. For a caller whose result for the
  // append before is likely to be cached.
  const Partition* OfAppends(const NodePtr& node, Side side);
  // However fine. Null unless it is a bind.
  const Partition* OfBind(const NodePtr& node, Side side);

  // `node`'s operator on the parts of its inputs.
  std::optional<Partition> Spread(const Node& node, Side side, int reach = Node::kBindReach);

 private:
  const Partition* Find(const NodePtr& node, Side side, int reach);
  std::optional<Partition> SpreadCells(const Node& node, Side side, int reach);
  std::optional<Partition> SpreadSlice(const Node& node, Side side, int reach);

  absl::node_hash_map<std::pair<Key, Side>, std::optional<Partition>> known_;
};

}  // namespace weir

#endif  // WEIR_PLANNER_PARTITIONS_H_
