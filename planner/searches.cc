#include "planner/searches.h"

#include <algorithm>
#include <utility>
#include "kernels/dense/attrs.h"
#include "lineage/tuning.h"
#include "ops/application.h"
#include "ops/indexing.h"
#include "ops/moves.h"
#include "ops/reductions.h"
#include "planner/fused_searches.h"
#include "weir/cellwise.h"

namespace weir {
namespace {

// Cell-wise work again, on something else in place of each operand that it starts from. What does
// not change is shared. A vector that is kept, as a loop's state is, counts as an operand, and so
// does anything once `reach` is used up.
class CellwiseCopy {
 public:
  CellwiseCopy(absl::FunctionRef<Matrix(const NodePtr&)> change, int& reach)
      : change_(change), reach_(reach) {}

  Matrix Of(const NodePtr& node) {
    if (const auto found = copies_.find(node.get()); found != copies_.end()) return found->second;
    const bool is_work = node->def().FusionRole(*node) == Role::kCell && !node->inputs().empty() &&
                         reach_ > 0 &&
                         !(IsVector(node->shape()) && node->FindAttachment(nullptr) != nullptr);
    Matrix copy = is_work ? OnCopies(node) : change_(node);
    return copies_.emplace(node.get(), std::move(copy)).first->second;
  }

 private:
  Matrix OnCopies(const NodePtr& node) {
    --reach_;
    Nodes inputs;
    Shape shape = {0, 0, node->shape().dtype};
    for (const NodePtr& input : node->inputs()) {
      const Shape& own = inputs.emplace_back(NodeOf(Of(input)))->shape();
      shape.rows = std::max(shape.rows, own.rows);
      shape.cols = std::max(shape.cols, own.cols);
    }
    return inputs == node->inputs() ? MatrixOf(node)
                                    : Reapply(*node, node->op(), std::move(inputs), shape);
  }

  const absl::FunctionRef<Matrix(const NodePtr&)> change_;
  int& reach_;
  absl::flat_hash_map<const Node*, Matrix> copies_;
};

// The operands of its cell-wise work that are not broadcast.
Nodes WholeOperandsOf(const NodePtr& scores) {
  Nodes operands;
  const auto note = [&](const NodePtr& operand) {
    if (operand->shape().cells() == scores->shape().cells()) operands.push_back(operand);
    return MatrixOf(operand);
  };
  int reach = kMostScoringOperators;
  CellwiseCopy(note, reach).Of(scores);
  return operands;
}

NodePtr LargestSourceOf(NodePtr node) {
  const auto bytes = [](const NodePtr& input) { return input->shape().bytes(); };
  for (int depth = 0; depth < kDeepestParts && !node->inputs().empty(); ++depth)
    node = std::ranges::max(node->inputs(), {}, bytes);
  return node;
}

// The side of its scores that a TopK ranks along, and how many it keeps of each line.
struct Ranking {
  explicit Ranking(const Node& top_k) : axis(top_k.attrs<SortAttrs>().axis) {
    const bool is_one_row = axis == Axis::kAll && top_k.inputs()[0]->shape().rows == 1;
    side = axis == Axis::kEachRow || is_one_row ? Side::kCols : Side::kRows;
    k = Length(top_k.results()[0], result_side());
  }
  Side result_side() const { return axis == Axis::kEachRow ? Side::kCols : Side::kRows; }

  Axis axis;
  Side side;
  int64_t k;
};

}  // namespace

TopKResult BestOfParts(absl::Span<const TopKResult> parts, int64_t k, Side side) {
  const auto all = [&](Matrix TopKResult::* field) {
    Nodes nodes;
    for (const TopKResult& part : parts) nodes.push_back(NodeOf(part.*field));
    return Bound(side, std::move(nodes), BindKind::kPanels);
  };
  const TopKResult best = TopK(all(&TopKResult::values), k, EachOf(Other(side)));
  return {best.values, GatherAlong(all(&TopKResult::indices), side, best.indices)};
}

std::optional<Replacement> Searches::Rewrite(const Node& node) {
  if (node.kind() == Op::kReduce) return TurnExtremeRound(node);
  if (!IsResultOfTopK(node) || node.shape().cells() == 0) return std::nullopt;
  const Node& top_k = *node.inputs()[0];
  const NodePtr& scores = top_k.inputs()[0];
  const Ranking ranking(top_k);
  const auto own = [&](const TopKResult& best) {
    return node.attrs<OutputAttrs>().index == 0 ? best.values : best.indices;
  };
  if (const absl::Span<const Shard> shards = ShardsOf(top_k); !shards.empty()) {
    std::vector<TopKResult> parts;
    for (const auto& [cells, range, best] : shards) {
      const int64_t skipped =
          ReducedCount(WithLength(scores->shape(), ranking.side, range.begin), ranking.axis);
      parts.push_back({best.values, skipped > 0 ? best.indices + skipped : best.indices});
    }
    return Replacement{own(BestOfParts(parts, ranking.k, ranking.result_side())),
                       /*takes_key=*/true};
  }
  // The best of each row of (B A')' are those of each column of B A', which goes by the rows of B.
  const std::optional<Matrix> turned =
      ranking.side == Side::kCols ? Transposed(scores) : std::nullopt;
  if (!turned.has_value()) return std::nullopt;
  const Matrix columns = own(TopK(*turned, ranking.k, Axis::kEachCol));
  return Replacement{ranking.axis == Axis::kAll ? columns : Transpose(columns), /*takes_key=*/true};
}

// No order of its cells changes an extreme, or its position.
std::optional<Replacement> Searches::TurnExtremeRound(const Node& reduction) {
  const std::optional<Selection> selection = SelectionOf(reduction);
  const std::optional<Matrix> turned = selection.has_value() && !selection->is_of_columns
                                           ? Transposed(reduction.inputs()[0])
                                           : std::nullopt;
  if (!turned.has_value()) return std::nullopt;
  const ReduceAttrs attrs = {reduction.attrs<ReduceAttrs>().reducer, Axis::kEachCol};
  const Matrix extremes =
      Application({kReduceOp, attrs}, *turned).Build({1, turned->cols(), reduction.shape().dtype});
  return Replacement{Transpose(extremes)};
}

absl::Span<const Shard> Searches::ShardsOf(const Node& top_k) {
  const auto [known, is_new] = shards_.try_emplace(top_k.key());
  std::vector<Shard>& shards = known->second;
  if (!is_new || top_k.results()[0].cells() == 0) return shards;
  const NodePtr& scores = top_k.inputs()[0];
  const Ranking ranking(top_k);
  shards = CutsOf(scores, ranking.side);
  if (shards.size() < 2) shards.clear();
  for (Shard& shard : shards) {
    int reach = kMostScoringOperators;
    const Matrix own = Lines(scores, ranking.side, shard.range, reach);
    shard.best =
        TopK(own, std::min(ranking.k, ReducedCount(own.shape(), ranking.axis)), ranking.axis);
  }
  return shards;
}

// Small parts stay together, unless they are held: those may lie on different devices.
std::vector<Shard> Searches::CutsOf(const NodePtr& scores, Side side) {
  const int corpus = side == Side::kRows ? 0 : 1;
  for (const NodePtr& operand : WholeOperandsOf(scores)) {
    if (operand->kind() != Op::kMatMul || !operand->is_near_bind()) continue;
    const ProductNode product(*operand);
    const Partition* const partition =
        rewriter_.partitions().Of(product.operand(corpus), product.outer(corpus));
    const NodePtr joined = partition != nullptr ? DefinitionOf(*operand) : nullptr;
    if (joined == nullptr || !IsBind(*joined)) continue;
    std::vector<Shard> shards;
    bool was_small = false;
    for (size_t i = 0; i < partition->parts.size(); ++i) {
      const NodePtr& part = partition->parts[i];
      NodePtr cells = LargestSourceOf(part);
      const bool is_small = cells->kind() != Op::kHeld && part->shape().bytes() < kLargePartBytes;
      if (std::exchange(was_small, is_small) && is_small) {
        shards.back().range.end = partition->ends[i];
      } else {
        shards.push_back({std::move(cells), partition->RangeOf(i)});
      }
    }
    return shards;
  }
  return {};
}

// From the same lines of whatever defines it, so that no other part of a bind is read.
Matrix Searches::Lines(const NodePtr& node, Side side, Range range, int& reach) {
  const auto of_operand = [&](const NodePtr& operand) {
    const int64_t length = Length(operand->shape(), side);
    if (length == 1 || length == Length(range)) return MatrixOf(operand);
    if (--reach > 0 && operand->kind() == Op::kTranspose)
      return Transpose(Lines(operand->inputs()[0], Other(side), range, reach));
    if (reach > 0 && IsBind(*operand)) return LinesOfBind(*operand, side, range, reach);
    if (const NodePtr parts =
            reach > 0 && operand->is_near_bind() ? DefinitionOf(*operand) : nullptr)
      return Lines(parts, side, range, reach);
    return MatrixOf(weir::Lines(operand, nullptr, side, range));
  };
  return CellwiseCopy(of_operand, reach).Of(node);
}

Matrix Searches::LinesOfBind(const Node& bind, Side side, Range range, int& reach) {
  const Side along = bind.kind() == Op::kRBind ? Side::kRows : Side::kCols;
  Nodes pieces;
  int64_t begin = 0;
  for (const NodePtr& part : bind.inputs()) {
    const int64_t length = Length(part->shape(), side);
    const Range own = {std::max<int64_t>(range.begin - begin, 0),
                       std::min(range.end - begin, length)};
    if (own.begin < own.end && part->shape().cells() > 0)
      pieces.push_back(NodeOf(Lines(part, side, own, reach)));
    if (along == side) begin += length;
  }
  return Bound(along, std::move(pieces), BindKind::kPanels);
}

// Null if it is computed as it stands.
NodePtr Searches::DefinitionOf(const Node& node) {
  const auto [known, is_new] = definitions_.try_emplace(node.key());
  if (!is_new) return known->second;
  const std::optional<Replacement> better = rewriter_.Rewrite(node);
  if (better.has_value()) known->second = NodeOf(better->matrix);
  return known->second;
}

// For cell-wise work on a product that is turned round: its transpose, with none taken of the
// product.
std::optional<Matrix> Searches::Transposed(const NodePtr& scores) {
  const auto unflipped = [&](const NodePtr& operand) -> NodePtr {
    const NodePtr actual = operand->kind() == Op::kMatMul ? DefinitionOf(*operand) : operand;
    return actual != nullptr && actual->kind() == Op::kTranspose ? actual->inputs()[0] : nullptr;
  };
  const auto is_turned = [&](const NodePtr& operand) {
    return operand->kind() == Op::kMatMul && unflipped(operand) != nullptr;
  };
  const auto has_room = [&](const NodePtr& operand) {
    return IsVector(operand->shape()) || operand->shape().bytes() <= options_.most_joined_bytes() ||
           unflipped(operand) != nullptr;
  };
  const Nodes operands = WholeOperandsOf(scores);
  if (std::ranges::none_of(operands, is_turned) || !std::ranges::all_of(operands, has_room))
    return std::nullopt;
  const auto transposed = [&](const NodePtr& operand) {
    if (NodePtr stored = unflipped(operand)) return MatrixOf(std::move(stored));
    return operand->shape().cells() > 1 ? Transpose(MatrixOf(operand)) : MatrixOf(operand);
  };
  int reach = kMostScoringOperators;
  return CellwiseCopy(transposed, reach).Of(scores);
}

}  // namespace weir
