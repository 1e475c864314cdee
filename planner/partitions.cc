#include "planner/partitions.h"

#include <algorithm>

#include "ops/application.h"
#include "ops/moves.h"
#include "ops/products.h"

namespace weir {
namespace {

size_t MeanBytes(const Partition& partition) {
  return WithLength(partition.parts[0]->shape(), partition.side, partition.ends.back()).bytes() /
         partition.parts.size();
}

}  // namespace

void Partition::Add(NodePtr part) {
  const int64_t length = Length(part->shape(), side);
  if (length == 0) return;
  ends.push_back(length + (ends.empty() ? 0 : ends.back()));
  parts.push_back(std::move(part));
}

Partition Partition::Within(Range range) const {
  Partition within = {side};
  for (size_t i = std::ranges::upper_bound(ends, range.begin) - ends.begin(); i < parts.size();
       ++i) {
    const auto [begin, end] = RangeOf(i);
    if (begin >= range.end) break;
    within.Add(Lines(parts[i], nullptr, side,
                     {std::max(range.begin, begin) - begin, std::min(range.end, end) - begin}));
  }
  return within;
}

Matrix Partition::Bound() const { return weir::Bound(side, parts); }

bool Partition::Outweighs(const Node& operand) const {
  return parts.size() == 1 || ends.back() >= kThickPart * std::ssize(parts) ||
         2 * MeanBytes(*this) >= operand.shape().bytes();
}

NodePtr Lines(const NodePtr& node, const Partition* partition, Side side, Range range) {
  if (partition != nullptr) return NodeOf(partition->Within(range).Bound());
  if (Length(range) == Length(node->shape(), side)) return node;
  if (!IsSource(*node)) return NodeOf(SliceAlong(MatrixOf(node), side, range));
  const auto no_inputs = [](const NodePtr&, Range) { return Matrix(); };
  return NodeOf(node->def().Piece(*node, {side, range, {}, no_inputs}));
}

bool ScoresBind(const Node& node) {
  if (node.kind() != Op::kMatMul || !node.is_near_bind()) return false;
  const ProductNode product(node);
  return !product.is_flipped(0) && product.is_flipped(1) && !product.is_gram();
}

const Partition* Partitions::Of(const NodePtr& node, Side side) {
  if (!node->parts() || node->parts().side != side) return nullptr;
  const auto [found, is_new] = known_.try_emplace(node->key());
  std::optional<Partition>& partition = found->second;
  if (is_new && IsBind(*node)) {
    partition = Partition{side};
    partition->parts.reserve(node->inputs().size());
    partition->ends.reserve(node->inputs().size());
    for (const NodePtr& part : node->inputs()) partition->Add(part);
  } else if (is_new) {
    partition = Spread(*node, side);
  }
  return partition.has_value() ? &*partition : nullptr;
}

std::optional<Partition> Partitions::Spread(const Node& node, Side side) {
  if (node.kind() == Op::kSlice) return SpreadSlice(node, side);
  // A consumer must get the bits that the node has when its parts are joined.
  if (node.def().FusionRole(node) != Role::kCell && !MayJoin(node)) return std::nullopt;
  if (node.kind() == Op::kMatMul && !ProductNode(node).may_split()) return std::nullopt;
  return SpreadAligned(node, side);
}

// The inputs that have parts must have the same cuts, and the others are cut to match. A cell-wise
// operator's smaller operands have no say.
std::optional<Partition> Partitions::SpreadAligned(const Node& node, Side side) {
  const RowRule rule = node.def().Rows(node, side);
  const bool is_cellwise = node.def().FusionRole(node) == Role::kCell;
  const Nodes& inputs = node.inputs();
  const Partition* lead = nullptr;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!rule.Cuts(i) || !inputs[i]->parts() ||
        (is_cellwise && inputs[i]->shape().cells() < node.shape().cells()))
      continue;
    const Partition* const own = Of(inputs[i], side);
    if (own == nullptr || (lead != nullptr && lead->ends != own->ends)) return std::nullopt;
    if (lead == nullptr) lead = own;
  }
  if (lead == nullptr || rule.form != Form::kByRows) return std::nullopt;
  for (size_t i = 0; i < inputs.size() && !is_cellwise; ++i) {
    if (!rule.Cuts(i) && !lead->Outweighs(*inputs[i])) return std::nullopt;
  }

  const auto lines_of = [&](const NodePtr& input, Range range) {
    return MatrixOf(Lines(input, Of(input, side), side, range));
  };
  Partition spread = {side};
  for (size_t part = 0; part < lead->parts.size(); ++part) {
    spread.Add(NodeOf(
        node.kind() == Op::kMatMul
            ? ProductNode(node).Of({lead->parts[part], inputs[1]})
            : node.def().Piece(node, {side, lead->RangeOf(part), node.op().method, lines_of})));
  }
  return spread;
}

std::optional<Partition> Partitions::SpreadSlice(const Node& node, Side side) {
  const auto [top, left] = node.attrs<Offset>();
  const Partition* const whole = Of(node.inputs()[0], side);
  if (whole == nullptr) return std::nullopt;
  const Range rows = {top, top + node.shape().rows};
  const Range cols = {left, left + node.shape().cols};
  const Partition within = whole->Within(side == Side::kRows ? rows : cols);
  Partition spread = {side};
  for (const NodePtr& part : within.parts)
    spread.Add(Lines(part, nullptr, Other(side), side == Side::kRows ? cols : rows));
  return spread;
}

}  // namespace weir
