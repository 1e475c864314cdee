#include "planner/partitions.h"

#include <algorithm>

#include "lineage/build.h"
#include "planner/graph.h"

namespace weir {
namespace {

// Starting over from the leaves costs little up to this height.
constexpr int kShallow = 32;

Op BindOp(Side side) { return side == Side::kRows ? Op::kRBind : Op::kCBind; }

Shape WithLength(Shape shape, Side side, int64_t length) {
  (side == Side::kRows ? shape.rows : shape.cols) = length;
  return shape;
}

NodePtr SliceAlong(const NodePtr& node, Side side, Range range) {
  const Range all = {0, Length(node->shape(), Other(side))};
  return NodeOf(side == Side::kRows ? Slice(MatrixOf(node), range, all)
                                    : Slice(MatrixOf(node), all, range));
}

bool MaySeeThrough(const Node& node) {
  if (!node.is_near_bind()) return false;
  return node.height() <= kShallow ||
         (node.needs() <= 1 && !node.has_handle() && node.FindAttachment(nullptr) == nullptr);
}

bool IsLeaf(const Node& node) {
  return node.inputs().empty() || (IsView(node) && node.inputs()[0]->inputs().empty());
}

const Partition* IfCoarse(const Partition* partition) {
  return partition != nullptr && partition->IsCoarse() ? partition : nullptr;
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

Matrix Partition::Bound() const {
  if (parts.size() == 1) return MatrixOf(parts[0]);
  return Application(Name(BindOp(side)), parts)
      .Build({BindOp(side)}, WithLength(parts[0]->shape(), side, ends.back()));
}

// The first part counts once, however many appends made it: building it takes a step for each, too.
bool Partition::IsCoarse() const {
  size_t pieces = 1;
  for (size_t i = 1; i < parts.size(); ++i) pieces += parts[i]->pieces();
  const size_t bytes = MeanBytes(*this) * parts.size() / pieces;
  return pieces <= 8 || bytes >= (pieces <= kManyParts ? size_t{256} << 10 : size_t{16} << 20);
}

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

const Partition* Partitions::Of(const NodePtr& node, Side side, int reach) {
  return reach > 0 && MaySeeThrough(*node) ? IfCoarse(Find(node, side, reach)) : nullptr;
}

const Partition* Partitions::OfAppends(const NodePtr& node, Side side) {
  const Nodes& parts = node->inputs();
  const bool is_append = node->op().op == BindOp(side) && parts[0]->op().op == BindOp(side) &&
                         std::all_of(parts.begin() + 1, parts.end(), [](const NodePtr& part) {
                           return part->height() <= kShallow;
                         });
  return is_append ? IfCoarse(Find(node, side, 1)) : Of(node, side);
}

const Partition* Partitions::OfBind(const NodePtr& node, Side side) {
  return node->op().op == BindOp(side) && MaySeeThrough(*node) ? Find(node, side, 1) : nullptr;
}

const Partition* Partitions::Find(const NodePtr& node, Side side, int reach) {
  if (node->shape().cells() == 0) return nullptr;
  const auto [found, is_new] = known_.try_emplace({node->key(), side});
  std::optional<Partition>& partition = found->second;
  if (is_new && node->op().op == BindOp(side)) {
    partition = Partition{side};
    partition->parts.reserve(node->inputs().size());
    partition->ends.reserve(node->inputs().size());
    for (const NodePtr& part : node->inputs()) partition->Add(part);
  } else if (is_new) {
    partition = Spread(*node, side, reach - 1);
  }
  return partition.has_value() ? &*partition : nullptr;
}

std::optional<Partition> Partitions::Spread(const Node& node, Side side, int reach) {
  const Operator& op = node.op();
  if (op.op == Op::kCell || op.op == Op::kCast) return SpreadCells(node, side, reach);
  if (op.op == Op::kSlice) return SpreadSlice(node, side, reach);
  const bool is_product = op.op == Op::kMatMul && side == Side::kRows && op.ints[0] == 0;
  const bool reduces_lines =
      op.op == Op::kReduce && op.axis() == (side == Side::kRows ? Axis::kEachRow : Axis::kEachCol);
  const Partition* const first =
      is_product || reduces_lines ? Of(node.inputs()[0], side, reach) : nullptr;
  if (first == nullptr || (is_product && !first->Outweighs(*node.inputs()[1]))) return std::nullopt;
  Partition spread = {side};
  for (const NodePtr& part : first->parts) {
    Nodes inputs = node.inputs();
    inputs[0] = part;
    spread.Add(NodeOf(Reapply(node, op, std::move(inputs),
                              WithLength(node.shape(), side, Length(part->shape(), side)))));
  }
  return spread;
}

// Operands of the result's own size must have the same cuts, or be cut for nothing. Smaller ones
// are cut to match.
std::optional<Partition> Partitions::SpreadCells(const Node& node, Side side, int reach) {
  const auto is_cut = [&](const NodePtr& input) {
    return Length(input->shape(), side) == Length(node.shape(), side);
  };
  const Partition* lead = nullptr;
  absl::InlinedVector<const Partition*, 3> partitions;
  for (const NodePtr& input : node.inputs()) {
    const Partition* const own =
        partitions.emplace_back(is_cut(input) ? Of(input, side, reach) : nullptr);
    if (input->shape().cells() < node.shape().cells()) continue;
    const bool is_free =
        IsSource(*input) || (IsLeaf(*input) && (side == Side::kRows || input->shape().rows == 1));
    if (own == nullptr ? !is_free : lead != nullptr && lead->ends != own->ends) return std::nullopt;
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

std::optional<Partition> Partitions::SpreadSlice(const Node& node, Side side, int reach) {
  const auto& [top, left, panel_mark] = node.op().ints;
  const NodePtr& input = node.inputs()[0];
  const Partition* const whole = panel_mark != 0                  ? nullptr
                                 : input->op().op == BindOp(side) ? OfBind(input, side)
                                                                  : Of(input, side, reach);
  if (whole == nullptr) return std::nullopt;
  const Range rows = {top, top + node.shape().rows};
  const Range cols = {left, left + node.shape().cols};
  const Partition within = whole->Within(side == Side::kRows ? rows : cols);
  if (!within.IsCoarse()) return std::nullopt;
  Partition spread = {side};
  for (const NodePtr& part : within.parts)
    spread.Add(Cut(part, nullptr, Other(side), side == Side::kRows ? cols : rows));
  return spread;
}

}  // namespace weir
