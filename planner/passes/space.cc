#include "planner/passes/space.h"

#include <algorithm>
#include <utility>

#include "absl/algorithm/container.h"
#include "kernels/fused/program.h"
#include "kernels/fused/tiling.h"
#include "ops/reductions.h"

namespace weir {
namespace {

// The registers that a cell takes while it is computed.
int Words(const Shape& shape) {
  return static_cast<int>(SizeOf(InfoOf(shape.dtype).compute_type)) / 4;
}

// What one member asks of the space.
struct Need {
  int64_t rows, cols;
  int64_t narrow = 1;
  bool fixes_cols = false;  // Its columns cannot be the narrow ones.
  int words = 0;            // Registers for each cell, if its columns are the main ones.
  int64_t products = 0;
  bool is_ordered = false;  // It has an order of addition, along rows or down them.
};

Need NeedOf(const Graph& graph, const Vertex& vertex, Role role) {
  if (role == Role::kCell)
    return {.rows = vertex.shape().rows,
            .cols = vertex.shape().cols,
            .fixes_cols = vertex.op() == Op::kToDense};
  const Shape& x = graph.vertices[vertex.inputs[0]].shape();
  Need need = {x.rows, x.cols};
  const auto attrs =
      vertex.op() == Op::kReduce ? vertex.node->attrs<ReduceAttrs>() : ReduceAttrs{Reducer::kDot};
  need.is_ordered = IsOrdered(attrs.reducer);
  if (role == Role::kRowProduct) {
    need.narrow = need.products = vertex.shape().cols;
    need.fixes_cols = true;
    need.words = static_cast<int>(need.narrow) * Words(x);
  } else if (role == Role::kCrossProduct) {
    need.narrow = graph.vertices[vertex.inputs[1]].shape().cols;
    if (need.narrow > need.cols) std::swap(need.narrow, need.cols);
    need.fixes_cols = true;
    need.words = static_cast<int>(need.narrow) * Words(x);
  } else if (attrs.axis == Axis::kEachCol) {
    need.words = static_cast<int>(StateBytes(attrs.reducer, x.dtype)) / 4;
  }
  // The streams down a matrix's rows depend on its width.
  if (role == Role::kAggregate && need.is_ordered) need.fixes_cols = true;
  if (attrs.gives_states) need.fixes_cols = true;
  return need;
}

// What the members that have an order of addition ask of the kernel.
struct Orders {
  std::optional<int> pack;
  std::optional<int64_t> whole_rows;  // Of which an aggregate's are a panel, or else 0.
};

// Nothing if they disagree.
std::optional<Orders> OrdersOf(const Graph& graph, const Cluster& cluster,
                               absl::Span<const Need> needs, const Space& space) {
  const auto agree = [](auto& slot, auto value) { return (slot = slot.value_or(value)) == value; };
  Orders orders;
  for (size_t i = 0; i < needs.size(); ++i) {
    if (!needs[i].is_ordered || needs[i].cols != space.cols) continue;
    const Vertex& vertex = graph.vertices[cluster.members[i]];
    const Operator& op = vertex.node->op();
    const Role role = RoleOf(vertex);
    const bool goes_down = role == Role::kAggregate || role == Role::kCrossProduct;
    const bool goes_along =
        !goes_down || (role == Role::kAggregate && op.attrs<ReduceAttrs>().axis == Axis::kAll);
    if (goes_down && !agree(orders.whole_rows, op.method.size)) return std::nullopt;
    if (goes_along &&
        !agree(orders.pack, PackOf(space.cols, graph.vertices[vertex.inputs[0]].shape().dtype)))
      return std::nullopt;
  }
  return orders;
}

// Makes room for another width, and says whether there was any.
bool AddWidth(Space& space, int64_t width) {
  if (width == 1 || width == space.cols || width == space.narrow) return true;
  if (width == 0 || space.narrow != 1) return false;
  space.narrow = std::min(space.cols, width);
  space.cols = std::max(space.cols, width);
  return space.narrow <= kWidestNarrow;
}

}  // namespace

std::optional<Space> SpaceOf(const Graph& graph, const Cluster& cluster) {
  if (cluster.members.size() > kMostFusedMembers || cluster.inputs.size() > kMostFusedInputs ||
      cluster.outputs.size() > kMostFusedOutputs) {
    return std::nullopt;
  }
  Space space;
  absl::InlinedVector<Need, 16> needs;
  for (int member : cluster.members) {
    const Vertex& vertex = graph.vertices[member];
    // A body that does not compile must fail nothing but what depends on it. Nor can garbage stand
    // in for a sparse input that has failed.
    if ((vertex.op() == Op::kUserCell || vertex.op() == Op::kToDense) && cluster.outputs.size() > 1)
      return std::nullopt;
    const Role role = RoleOf(vertex);
    const Need& need = needs.emplace_back(NeedOf(graph, vertex, role));
    if (needs.size() == 1) space = {need.rows, need.cols};
    if (need.rows == 0 || need.cols == 0) {
      return cluster.members.size() == 1 ? std::optional(space) : std::nullopt;
    }
    const bool broadcasts =
        role == Role::kCell && need.rows == 1 && !absl::c_linear_search(cluster.outputs, member);
    if (need.rows != space.rows && !broadcasts) return std::nullopt;
    if (!AddWidth(space, need.cols) || !AddWidth(space, need.narrow)) return std::nullopt;
  }

  const std::optional<Orders> orders = OrdersOf(graph, cluster, needs, space);
  if (!orders.has_value()) return std::nullopt;
  int kept_words = 0;  // What stays in registers from row to row.
  int64_t products = 0;
  for (const Need& need : needs) {
    if (need.fixes_cols && need.cols != space.cols) return std::nullopt;
    if (need.cols == space.cols) kept_words += need.words;
    products += need.products;
  }
  if (WidestRowForWarp(kept_words + 2) == 0) return std::nullopt;
  const int pack =
      orders->pack.value_or(PackOf(space.cols, graph.vertices[cluster.members[0]].shape().dtype));
  if (!cluster.uses_row_result) {
    // Along a long row, a thread holds a whole segment, whatever else it keeps.
    const bool spills = orders->pack.has_value() && space.cols > WidestRowForWarp(kept_words + 2) &&
                        WidestRowForBlock(kept_words + 2, pack) == WidestRowForWarp(kept_words + 2);
    return spills && needs.size() > 1 ? std::nullopt : std::optional(space);
  }

  int words = kept_words;
  for (int input : cluster.inputs) {
    const Shape& shape = graph.vertices[input].shape();
    if (shape.cols == space.cols && (shape.rows == space.rows || shape.rows == 1)) {
      words += Words(shape);
    }
  }
  // Beyond a warp each product costs two barriers a row, and cuBLAS is then faster with several.
  words = std::max(words, 1);
  if (space.cols > (products > 2 ? WidestRowForWarp(words) : WidestRowForBlock(words, pack)))
    return std::nullopt;
  return space;
}

}  // namespace weir
