#include "planner/partitions.h"

#include <algorithm>

#include "lineage/build.h"
#include "planner/product.h"

namespace weir {
namespace {

NodePtr SliceAlong(const NodePtr& node, Side side, Range range) {
  const Range all = {0, Length(node->shape(), Other(side))};
  return NodeOf(side == Side::kRows ? Slice(MatrixOf(node), range, all)
                                    : Slice(MatrixOf(node), all, range));
}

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
    within.Add(Cut(parts[i], nullptr, side,
                   {std::max(range.begin, begin) - begin, std::min(range.end, end) - begin}));
  }
  return within;
}

Matrix Partition::Bound() const { return weir::Bound(side, parts); }

// With this many rows or columns to a part, a product is bound by arithmetic and not by reading.
bool Partition::Outweighs(const Node& operand) const {
  return parts.size() == 1 || ends.back() >= 128 * std::ssize(parts) ||
         2 * MeanBytes(*this) >= operand.shape().bytes();
}

NodePtr Cut(const NodePtr& node, const Partition* partition, Side side, Range range) {
  if (partition != nullptr) return NodeOf(partition->Within(range).Bound());
  const int64_t length = range.end - range.begin;
  if (length == Length(node->shape(), side)) return node;
  if (!IsSource(*node)) return SliceAlong(node, side, range);
  Operator op = node->op();
  if (op.op == Op::kIndex) op.ints[0] += op.ints[1] * range.begin;
  return NodeOf(Reapply(*node, op, {}, WithLength(node->shape(), side, length)));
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
  const Operator& op = node.op();
  if (op.op == Op::kCell || op.op == Op::kCast) return SpreadCells(node, side);
  if (op.op == Op::kSlice) return SpreadSlice(node, side);

  const Partition* const first = Of(node.inputs()[0], side);
  if (first == nullptr || node.shape().bytes() > most_joined_bytes_) return std::nullopt;
  const ProductNode product(node);
  const bool is_product = op.op == Op::kMatMul;
  if (is_product && !(product.may_split() && first->Outweighs(*product.operand(1))))
    return std::nullopt;
  Partition spread = {side};
  for (const NodePtr& part : first->parts) {
    spread.Add(NodeOf(is_product
                          ? product.Of({part, product.operand(1)})
                          : Reapply(node, op, {part},
                                    WithLength(node.shape(), side, Length(part->shape(), side)))));
  }
  return spread;
}

// Operands of the result's own size that have parts must have the same cuts. The others
// are cut to match.
std::optional<Partition> Partitions::SpreadCells(const Node& node, Side side) {
  const auto is_cut = [&](const NodePtr& input) {
    return Length(input->shape(), side) == Length(node.shape(), side);
  };
  const Partition* lead = nullptr;
  absl::InlinedVector<const Partition*, 3> partitions;
  for (const NodePtr& input : node.inputs()) {
    const Partition* const own = partitions.emplace_back(is_cut(input) ? Of(input, side) : nullptr);
    if (input->shape().cells() < node.shape().cells()) continue;
    if (own == nullptr ? static_cast<bool>(input->parts())
                       : lead != nullptr && lead->ends != own->ends)
      return std::nullopt;
    if (lead == nullptr) lead = own;
  }
  if (lead == nullptr) return std::nullopt;
  Partition spread = {side};
  for (size_t part = 0; part < lead->parts.size(); ++part) {
    const Range range = lead->RangeOf(part);
    Nodes inputs = node.inputs();
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (is_cut(inputs[i])) inputs[i] = Cut(inputs[i], partitions[i], side, range);
    }
    spread.Add(NodeOf(Reapply(node, node.op(), std::move(inputs),
                              WithLength(node.shape(), side, range.end - range.begin))));
  }
  return spread;
}

std::optional<Partition> Partitions::SpreadSlice(const Node& node, Side side) {
  const auto& [top, left, unused] = node.op().ints;
  const Partition* const whole = Of(node.inputs()[0], side);
  if (whole == nullptr) return std::nullopt;
  const Range rows = {top, top + node.shape().rows};
  const Range cols = {left, left + node.shape().cols};
  const Partition within = whole->Within(side == Side::kRows ? rows : cols);

  Partition spread = {side};
  for (const NodePtr& part : within.parts)
    spread.Add(Cut(part, nullptr, Other(side), side == Side::kRows ? cols : rows));
  return spread;
}

}  // namespace weir
