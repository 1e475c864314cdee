#include "planner/space.h"

#include <algorithm>
#include <utility>

#include "absl/algorithm/container.h"
#include "kernels/fused/program.h"
#include "kernels/fused/tiling.h"

namespace weir {
namespace {

constexpr int64_t kWidestNarrow = 16;
constexpr size_t kMostMembers = 64;
constexpr size_t kMostInputs = 32;
constexpr size_t kMostOutputs = 16;

bool IsNarrowBeside(int64_t narrow, int64_t wide) {
  return narrow == 1 || (narrow <= kWidestNarrow && narrow < wide);
}

int Words(const Shape& shape) { return static_cast<int>(SizeOf(shape.dtype)) / 4; }

// What one member asks of the space.
struct Need {
  int64_t rows, cols;
  int64_t narrow = 1;
  bool fixes_cols = false;  // Its columns cannot be the narrow ones.
  int words = 0;            // Registers for each cell, if its columns are the main ones.
  int64_t products = 0;
};

Need NeedOf(const Graph& graph, const Vertex& vertex, Role role) {
  if (role == Role::kCell)
    return {.rows = vertex.shape().rows,
            .cols = vertex.shape().cols,
            .fixes_cols = vertex.op() == Op::kToDense};
  const Shape& x = graph.vertices[vertex.inputs[0]].shape();
  Need need = {x.rows, x.cols};
  if (role == Role::kRowProduct) {
    need.narrow = need.products = vertex.shape().cols;
    need.fixes_cols = true;
    need.words = static_cast<int>(need.narrow) * Words(x);
  } else if (role == Role::kCrossProduct) {
    need.narrow = graph.vertices[vertex.inputs[1]].shape().cols;
    if (need.narrow > need.cols) std::swap(need.narrow, need.cols);
    need.fixes_cols = need.cols > 1;
    need.words = static_cast<int>(need.narrow) * Words(x);
  } else if (vertex.node->op().axis() == Axis::kEachCol) {
    need.words = static_cast<int>(StateBytes(vertex.node->op().reducer(), x.dtype)) / 4;
  }
  return need;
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

Role RoleOf(const Graph& graph, const Vertex& vertex) {
  if (vertex.claim) return Role::kNone;
  const Operator& op = vertex.node->op();
  if (op.op == Op::kCell || op.op == Op::kCast || op.op == Op::kUserCell ||
      IsSource(*vertex.node)) {
    return Role::kCell;
  }
  if (op.op == Op::kToDense)
    return vertex.shape().rows > 1 && vertex.shape().cols > 1 ? Role::kCell : Role::kNone;
  if (op.op == Op::kReduce) {
    return op.axis() == Axis::kEachRow ? Role::kRowReduction : Role::kAggregate;
  }
  if (op.op != Op::kMatMul) return Role::kNone;
  const Shape& a = graph.vertices[vertex.inputs[0]].shape();
  const Shape& b = graph.vertices[vertex.inputs[1]].shape();
  if (a.cells() == 0 || b.cells() == 0) return Role::kNone;
  if (op.ints[0] == 0) {
    return IsNarrowBeside(vertex.shape().cols, a.cols) ? Role::kRowProduct : Role::kNone;
  }
  const auto [narrow, wide] = std::minmax(a.cols, b.cols);
  return op.ints[1] == 0 && IsNarrowBeside(narrow, wide) ? Role::kCrossProduct : Role::kNone;
}

std::optional<Space> SpaceOf(const Graph& graph, const Cluster& cluster) {
  if (cluster.members.size() > kMostMembers || cluster.inputs.size() > kMostInputs ||
      cluster.outputs.size() > kMostOutputs) {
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
    const Role role = RoleOf(graph, vertex);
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

  int kept_words = 0;  // What stays in registers from row to row.
  int64_t products = 0;
  for (const Need& need : needs) {
    if (need.fixes_cols && need.cols != space.cols) return std::nullopt;
    if (need.cols == space.cols) kept_words += need.words;
    products += need.products;
  }
  if (WidestRowForWarp(kept_words + 2) == 0) return std::nullopt;
  if (!cluster.uses_row_result) return space;

  int words = kept_words;
  for (int input : cluster.inputs) {
    const Shape& shape = graph.vertices[input].shape();
    if (shape.cols == space.cols && (shape.rows == space.rows || shape.rows == 1)) {
      words += Words(shape);
    }
  }
  // Beyond a warp each product costs two barriers a row, and cuBLAS is then faster with several.
  const auto widest = products > 2 ? WidestRowForWarp : WidestRowForBlock;
  if (space.cols > widest(std::max(words, 1))) return std::nullopt;
  return space;
}

}  // namespace weir
