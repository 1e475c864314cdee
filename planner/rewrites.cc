#include "planner/rewrites.h"

#include <array>
#include <utility>

#include "lineage/build.h"
#include "planner/graph.h"
#include "planner/panel_sums.h"
#include "weir/cellwise.h"

namespace weir {
namespace {

Replacement Joined(const Partition& partition) {
  return {partition.Bound(), partition.parts.size() > 1};
}

// Whether it is a bind, nested or not, of many thin parts.
bool IsManyThinParts(const Node& node, Op bind, Side side) {
  constexpr size_t kFew = 4;

  size_t parts = 1;
  for (const Node* head = &node; head->op().op == bind && parts < Partition::kManyParts;
       head = head->inputs()[0].get()) {
    parts += head->inputs().size() - 1;
  }
  return parts >= Partition::kManyParts ||
         (parts > kFew && std::cmp_less(Length(node.shape(), side), 32 * parts));
}

}  // namespace

// A kMatMul, by its stored operands 0 and 1.
class Rewriter::Product {
 public:
  explicit Product(const Node& node) : node_(node) {}

  const Shape& shape() const { return node_.shape(); }
  const NodePtr& operand(int i) const { return node_.inputs()[i]; }
  size_t bytes(int i) const { return operand(i)->shape().bytes(); }
  bool is_flipped(int i) const { return node_.op().ints[i] != 0; }
  // The side of an operand that the result has too, and the side that is summed over.
  Side outer(int i) const { return is_flipped(i) == (i == 1) ? Side::kRows : Side::kCols; }
  Side inner(int i) const { return Other(outer(i)); }

  // The same product of other operands, keyed as MatMul() would key it.
  Matrix Of(Nodes operands) const {
    const Shape shape = {Length(operands[0]->shape(), outer(0)),
                         Length(operands[1]->shape(), outer(1)), node_.shape().dtype};
    Operator op = node_.op();
    for (int i = 0; i < 2; ++i) {
      for (; operands[i]->op().op == Op::kTranspose; op.ints[i] ^= 1)
        operands[i] = NodePtr(operands[i]->inputs()[0]);
    }
    return Reapply(node_, op, std::move(operands), shape);
  }

  // With an inner size of 1 it is cell-wise, and so fuses with the sum that it goes into.
  Matrix Term(Nodes operands) const {
    if (Length(operands[0]->shape(), inner(0)) > 1) return Of(std::move(operands));
    return Reshape(MatrixOf(operands[0]), shape().rows, 1) *
           Reshape(MatrixOf(operands[1]), 1, shape().cols);
  }

 private:
  const Node& node_;
};

std::optional<Replacement> Rewriter::Rewrite(const Node& node) {
  const Op op = node.op().op;
  if (op == Op::kTranspose && node.inputs()[0]->op().op == Op::kTranspose) {
    return Replacement{MatrixOf(node.inputs()[0]->inputs()[0])};
  }
  if (!node.is_near_bind() || node.shape().cells() == 0 || left_whole_.contains(node.key()))
    return std::nullopt;
  // Joining needs the results for the parts and the whole at once.
  const bool has_room = node.shape().bytes() <= options_.budget / 4;
  if (op == Op::kMatMul) return has_room ? SplitProduct(node) : std::nullopt;
  for (const Side side : {Side::kRows, Side::kCols}) {
    const std::optional<Partition> spread = partitions_.Spread(node, side);
    if (spread.has_value() && (has_room || spread->parts.size() == 1)) return Joined(*spread);
    if (op != Op::kReduce || !has_room) continue;
    if (std::optional<Replacement> folded = SplitAggregate(node, side)) return folded;
  }
  return std::nullopt;
}

// All parts but the last as one, which is what the matrix was before its last append. The binds of
// one request often differ only in that part.
NodePtr Rewriter::HeadOf(const Partition& partition) {
  const auto parts = absl::MakeConstSpan(partition.parts).first(partition.parts.size() - 1);
  if (parts.size() == 1) return parts[0];
  NodePtr& head = heads_[{parts.back()->key(), partition.side}];
  if (head == nullptr || !std::ranges::equal(parts, head->inputs(), {}, &Node::key, &Node::key)) {
    head = Cut(nullptr, &partition, partition.side, {0, partition.ends[parts.size() - 1]});
  }
  return head;
}

// For an operator that takes nothing but bound matrices, and so is the same after each append.
const Partition* Rewriter::OfRepeated(const NodePtr& node, Side side) {
  return options_.reuse ? partitions_.OfAppends(node, side) : partitions_.Of(node, side);
}

std::optional<Replacement> Rewriter::SplitProduct(const Node& node) {
  const Product product(node);
  std::optional<Replacement> split = SplitInner(product);
  if (!split.has_value()) split = SplitGram(product);
  if (!split.has_value()) split = SplitOuter(product, 0);
  if (!split.has_value()) split = SplitOuter(product, 1);
  return split;
}

// [A; B]'[C; D] = A'C + B'D, and [A B][C; D] = AC + BD.
std::optional<Replacement> Rewriter::SplitInner(const Product& product) {
  std::array<const Partition*, 2> partitions = {};
  for (int i = 0; i < 2; ++i) partitions[i] = OfRepeated(product.operand(i), product.inner(i));
  if (partitions[0] == nullptr || partitions[1] == nullptr) {
    for (int i = 0; i < 2; ++i)
      partitions[i] = partitions_.Of(product.operand(i), product.inner(i));
  }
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
  if (std::cmp_less(partitions[lead]->ends.back(), 128 * count) &&
      product.shape().bytes() > 2 * product.bytes(lead) / count) {
    return std::nullopt;
  }
  Matrix total;
  for (size_t part = 0; part < count; ++part) {
    Nodes operands(2);
    operands[lead] = partitions[lead]->parts[part];
    operands[other] = Cut(product.operand(other), partitions[other], product.inner(other),
                          partitions[lead]->RangeOf(part));
    if (count == 1) return Replacement{product.Of(std::move(operands))};
    const Matrix term = product.Term(std::move(operands));
    total = part == 0 ? term : total + term;
  }
  return Replacement{total, /*takes_key=*/true};
}

// [A B]'[A B] has the blocks A'A, A'B, its transpose, and B'B.
std::optional<Replacement> Rewriter::SplitGram(const Product& product) {
  if (product.operand(0)->key() != product.operand(1)->key() ||
      product.outer(0) != product.outer(1))
    return std::nullopt;
  const Side side = product.outer(0);
  const Partition* const partition = OfRepeated(product.operand(0), side);
  if (partition == nullptr || partition->parts.size() == 1) return std::nullopt;
  const NodePtr head = HeadOf(*partition);
  const NodePtr& tail = partition->parts.back();
  const Matrix corner = product.Of({head, head});
  // Going on would take a product for each pair of parts.
  if (IsManyThinParts(*head, side == Side::kRows ? Op::kRBind : Op::kCBind, side))
    left_whole_.insert(NodeOf(corner)->key());
  const Matrix border = product.Of({head, tail});
  return Replacement{
      Application("Blocks", corner, border, Transpose(border), product.Of({tail, tail}))
          .Build({Op::kBlocks}, product.shape()),
      /*takes_key=*/true};
}

// [A; B]C = [AC; BC], and A[B C] = [AB AC].
std::optional<Replacement> Rewriter::SplitOuter(const Product& product, int operand) {
  const Partition* const partition =
      partitions_.Of(product.operand(operand), product.outer(operand));
  if (partition == nullptr || !partition->Outweighs(*product.operand(1 - operand)))
    return std::nullopt;
  Nodes parts = partition->parts;
  // Columns come one at a time, so this finds the result for all that came before in one probe.
  if (options_.reuse && partition->side == Side::kCols && parts.size() > 2 &&
      parts.size() <= Partition::kManyParts)
    parts = {HeadOf(*partition), parts.back()};
  Partition results = {operand == 0 ? Side::kRows : Side::kCols};
  for (NodePtr& part : parts) {
    Nodes operands = {product.operand(0), product.operand(1)};
    operands[operand] = std::move(part);
    results.Add(NodeOf(product.Of(std::move(operands))));
  }
  return Joined(results);
}

std::optional<Replacement> Rewriter::SplitAggregate(const Node& node, Side side) {
  const Reducer reducer = node.op().reducer();
  const Axis axis = node.op().axis();
  const bool is_variance = reducer == Reducer::kVariance || reducer == Reducer::kSampleVariance;
  const bool needs_rows = is_variance || node.shape().dtype == DType::kInt64;
  if (axis == (side == Side::kRows ? Axis::kEachRow : Axis::kEachCol) ||
      (needs_rows && side == Side::kCols))
    return std::nullopt;
  const Partition* const partition = OfRepeated(node.inputs()[0], side);
  if (partition == nullptr) return std::nullopt;
  if (partition->parts.size() == 1)
    return Replacement{Reapply(node, node.op(), partition->parts, node.shape())};
  const std::optional<Partition> folded = is_variance ? Flattened(*partition) : *partition;
  if (!folded.has_value()) return std::nullopt;
  std::vector<Matrix> parts;
  for (const NodePtr& part : folded->parts) parts.push_back(MatrixOf(part));
  return Replacement{ReducePanels(reducer, axis, parts), /*takes_key=*/true};
}

// Variances are joined from one origin, so nested parts are taken all at once, if they are few.
std::optional<Partition> Rewriter::Flattened(const Partition& partition) {
  Partition leaves = {partition.side};
  Nodes pending(partition.parts.rbegin(), partition.parts.rend());
  while (!pending.empty()) {
    if (leaves.parts.size() + pending.size() > Partition::kManyParts) return std::nullopt;
    NodePtr part = std::move(pending.back());
    pending.pop_back();
    if (const Partition* const nested = OfRepeated(part, partition.side)) {
      pending.insert(pending.end(), nested->parts.rbegin(), nested->parts.rend());
    } else {
      leaves.Add(std::move(part));
    }
  }
  return leaves.IsCoarse() ? std::optional(std::move(leaves)) : std::nullopt;
}

}  // namespace weir
