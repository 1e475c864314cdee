#include "planner/rewrites.h"

#include <algorithm>
#include <array>
#include <utility>

#include "kernels/dense/attrs.h"
#include "ops/application.h"
#include "ops/moves.h"
#include "ops/reductions.h"
#include "ops/segments.h"
#include "ops/solvers.h"
#include "ops/states.h"
#include "planner/footprint.h"
#include "planner/graph.h"
#include "planner/methods.h"
#include "weir/cellwise.h"

namespace weir {
namespace {

Replacement Joined(const Partition& partition) {
  return {partition.Bound(), partition.parts.size() > 1};
}

// With an inner size of 1 it is cell-wise, and so fuses with the sum that it goes into.
Matrix TermOf(const ProductNode& product, Nodes operands) {
  if (Length(operands[0]->shape(), product.inner(0)) > 1 || product.is_sixteen_bit())
    return product.Of(std::move(operands));
  return Reshape(MatrixOf(operands[0]), product.shape().rows, 1) *
         Reshape(MatrixOf(operands[1]), 1, product.shape().cols);
}

}  // namespace

std::optional<Replacement> Rewriter::Rewrite(const Node& node) {
  if (!options_.fusion && IsBags(node))
    return Replacement{WithStoredRows(node), /*takes_key=*/true};
  if (std::optional<Matrix> solved = ByFactors(node))
    return Replacement{*std::move(solved), /*takes_key=*/true};
  std::optional<Replacement> better = options_.rewrites ? TakeApart(node) : std::nullopt;
  return better.has_value() || node.kind() != Op::kMatMul ? better : TurnRound(ProductNode(node));
}

// A product goes by the rows of its first operand. If the second is the large one, A B' becomes
// (B A')', and A B a sum over the rows of A' and B.
std::optional<Replacement> Rewriter::TurnRound(const ProductNode& product) const {
  // With a large result too, A B' is turned only if it could not run otherwise.
  const bool must_turn = product.is_flipped(1) &&
                         product.bytes(1) > MostSharedBytes(options_.largest_budget) &&
                         product.bytes(0) < product.bytes(1);
  if (product.bytes(1) <= options_.most_joined_bytes() / 2 || product.is_flipped(0) ||
      !product.may_split() || (product.shared_operand() != 1 && !must_turn))
    return std::nullopt;
  const Matrix a = MatrixOf(product.operand(0));
  const Matrix b = MatrixOf(product.operand(1));
  const Shape& shape = product.shape();
  const bool is_stacked = product.method().kind == Method::Kind::kStacked;
  Method method = is_stacked ? product.method() : Method();
  if (!product.is_flipped(1)) {
    const Operator op(kMatMulOp, MatMulAttrs{{true, false}, product.allows_tf32()}, method);
    return Replacement{BuildProduct(op, NodesOf({Transpose(a), b}), shape), /*takes_key=*/true};
  }
  method.shares_left = is_stacked;
  const Operator op(kMatMulOp, MatMulAttrs{{false, true}, product.allows_tf32()}, method);
  return Replacement{Transpose(Application(op, b, a).Build({shape.cols, shape.rows, shape.dtype}))};
}

std::optional<Replacement> Rewriter::TakeApart(const Node& node) {
  const Op op = node.kind();
  if (op == Op::kTranspose && node.inputs()[0]->kind() == Op::kTranspose) {
    return Replacement{MatrixOf(node.inputs()[0]->inputs()[0])};
  }
  if (node.shape().cells() == 0) return std::nullopt;
  if (IsBind(node)) return Flatten(node);
  if (!node.is_near_bind()) return std::nullopt;
  const bool has_room = partitions_.MayJoin(node);
  if (node.parts()) {
    const std::optional<Partition> spread = partitions_.Spread(node, node.parts().side);
    if (spread.has_value() && (has_room || spread->parts.size() == 1)) return Joined(*spread);
    return std::nullopt;
  }
  if (!has_room) return std::nullopt;
  if (op == Op::kMatMul) return SplitProduct(ProductNode(node));
  return op == Op::kReduce ? SplitReduction(node) : std::nullopt;
}

// A bind is built in one step from the parts of its parts, or each level would be a copy.
std::optional<Replacement> Rewriter::Flatten(const Node& bind) {
  if (IsPanels(bind)) return std::nullopt;
  // One that came with this request, and that nothing else can see, need not be built either.
  const auto is_passing = [&](const Node& part) {
    return part.kind() == bind.kind() && part.attrs<BindAttrs>().kind == BindKind::kWritten &&
           bind.is_settled() && part.turn() == bind.turn() && part.needs() <= 1 &&
           !part.has_handle();
  };
  const Side side = bind.kind() == Op::kRBind ? Side::kRows : Side::kCols;
  Nodes leaves;
  bool is_nested = false;
  for (Nodes pending(bind.inputs().rbegin(), bind.inputs().rend()); !pending.empty();) {
    NodePtr part = std::move(pending.back());
    pending.pop_back();
    if (const Partition* const nested = partitions_.Of(part, side)) {
      pending.insert(pending.end(), nested->parts.rbegin(), nested->parts.rend());
      is_nested = true;
    } else if (is_passing(*part)) {
      pending.insert(pending.end(), part->inputs().rbegin(), part->inputs().rend());
      is_nested = true;
    } else {
      leaves.push_back(std::move(part));
    }
  }
  if (!is_nested) return std::nullopt;
  const bool takes_key = leaves.size() > 1;
  return Replacement{Bound(side, std::move(leaves)), takes_key};
}

// All parts but the last as one, which is what the matrix was before its last append. The binds of
// one request often differ only in that part.
NodePtr Rewriter::HeadOf(const Partition& partition) {
  const auto parts = absl::MakeConstSpan(partition.parts).first(partition.parts.size() - 1);
  if (parts.size() == 1) return parts[0];
  NodePtr& head = heads_[{parts.back()->key(), partition.side}];
  if (head == nullptr || !std::ranges::equal(parts, head->inputs(), {}, &Node::key, &Node::key)) {
    head = Lines(nullptr, &partition, partition.side, {0, partition.ends[parts.size() - 1]});
  }
  return head;
}

std::optional<Replacement> Rewriter::SplitProduct(const ProductNode& product) {
  if (!product.may_split()) return std::nullopt;
  const bool may_add = product.shape().bytes() <= options_.most_joined_bytes();
  std::optional<Replacement> split = may_add ? SplitInner(product) : std::nullopt;
  if (!split.has_value()) split = SplitGram(product);
  if (!split.has_value()) split = SplitOuter(product, 0);
  if (!split.has_value()) split = SplitOuter(product, 1);
  return split;
}

// [A; B]'[C; D] = A'C + B'D, and [A B][C; D] = AC + BD.
std::optional<Replacement> Rewriter::SplitInner(const ProductNode& product) {
  // Its terms would each be rounded.
  if (kSixteenBitTypes.Has(product.shape().dtype)) return std::nullopt;
  std::array<const Partition*, 2> partitions = {};
  for (int i = 0; i < 2; ++i) partitions[i] = partitions_.Of(product.operand(i), product.inner(i));
  const int lead =
      partitions[0] == nullptr || (partitions[1] != nullptr && product.bytes(1) > product.bytes(0))
          ? 1
          : 0;
  const int other = 1 - lead;
  if (partitions[lead] == nullptr) return std::nullopt;
  const size_t count = partitions[lead]->parts.size();
  // Rows are cut for nothing, and columns by copying.
  const size_t most_cut =
      product.inner(other) == Side::kRows ? 2 * product.bytes(lead) : product.bytes(lead) / 2;
  if (partitions[other] == nullptr && product.bytes(other) > most_cut) return std::nullopt;
  // Adding up must cost little beside the arithmetic, or beside building the bind.
  if (std::cmp_less(partitions[lead]->ends.back(), kThickPart * count) &&
      product.shape().bytes() > 2 * product.bytes(lead) / count) {
    return std::nullopt;
  }
  Matrix total;
  for (size_t part = 0; part < count; ++part) {
    Nodes operands(2);
    operands[lead] = partitions[lead]->parts[part];
    operands[other] = Lines(product.operand(other), partitions[other], product.inner(other),
                            partitions[lead]->RangeOf(part));
    if (count == 1) return Replacement{product.Of(std::move(operands))};
    const Matrix term = TermOf(product, std::move(operands));
    total = part == 0 ? term : total + term;
  }
  return Replacement{total, /*takes_key=*/true};
}

// [A B]'[A B] has the blocks A'A, A'B, its transpose, and B'B.
std::optional<Replacement> Rewriter::SplitGram(const ProductNode& product) {
  if (!product.is_gram()) return std::nullopt;
  const Side side = product.outer(0);
  const Partition* const partition = partitions_.Of(product.operand(0), side);
  if (partition == nullptr || partition->parts.size() == 1) return std::nullopt;
  const NodePtr head = HeadOf(*partition);
  const NodePtr& tail = partition->parts.back();
  Method method;
  if (AreManyThinParts(head->parts().count, Length(head->shape(), side))) {
    const bool is_peeled = product.method().kind == Method::Kind::kPeeled;
    method = is_peeled ? Peeled(product.method().size - 1) : Method{.is_whole = true};
  }
  const Matrix corner = product.Of({head, head}, method);
  const Matrix border = product.Of({head, tail});
  return Replacement{Blocks(NodesOf({corner, border, Transpose(border), product.Of({tail, tail})})),
                     /*takes_key=*/true};
}

// [A; B]C = [AC; BC], and A[B C] = [AB AC].
std::optional<Replacement> Rewriter::SplitOuter(const ProductNode& product, int operand) {
  const Partition* const partition =
      partitions_.Of(product.operand(operand), product.outer(operand));
  if (partition == nullptr || !partition->Outweighs(*product.operand(1 - operand)))
    return std::nullopt;
  Nodes parts = partition->parts;
  // Columns come one at a time, so this finds the result for all that came before in one probe.
  if (partition->side == Side::kCols && parts.size() > 2 && parts.size() <= kMostPeeled)
    parts = {HeadOf(*partition), parts.back()};
  Partition results = {operand == 0 ? Side::kRows : Side::kCols};
  for (NodePtr& part : parts) {
    Nodes operands = {product.operand(0), product.operand(1)};
    operands[operand] = std::move(part);
    results.Add(NodeOf(product.Of(std::move(operands))));
  }
  return Joined(results);
}

// The states of the whole stay under a key of their own, for the next append to start from.
std::optional<Replacement> Rewriter::SplitReduction(const Node& node) {
  const NodePtr& x = node.inputs()[0];
  const auto attrs = node.attrs<ReduceAttrs>();
  const Axis axis = attrs.axis;
  const Side side = x->parts().side;
  const Reducer reducer = attrs.reducer;
  const bool is_position = InfoOf(reducer).position_of.has_value();
  const bool is_across = axis == Axis::kAll ? side == Side::kRows || !is_position
                                            : (axis == Axis::kEachCol) == (side == Side::kRows);
  const Partition* const partition = is_across ? partitions_.Of(x, side) : nullptr;
  if (partition == nullptr) return std::nullopt;
  if (partition->parts.size() == 1)
    return Replacement{Reapply(node, node.op(), partition->parts, node.shape())};

  const States states(reducer, x->shape().dtype);
  const int64_t count = ReducedCount(x->shape(), axis);
  if (const Matrix whole = states.Of(MatrixOf(x), axis);
      NodeOf(whole)->attrs<ReduceAttrs>() != attrs)
    return Replacement{states.Finish(whole, count), /*takes_key=*/true};
  Matrix total = states.Of(MatrixOf(partition->parts[0]), axis);
  for (size_t i = 1; i < partition->parts.size(); ++i) {
    const int64_t offset = ReducedCount(WithLength(x->shape(), side, partition->ends[i - 1]), axis);
    total = states.Join(total, states.Of(MatrixOf(partition->parts[i]), axis), offset);
  }
  return Replacement{total, /*takes_key=*/true};
}

}  // namespace weir
