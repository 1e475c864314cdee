#include "planner/algebra/reading.h"

#include <utility>

#include "kernels/dense/attrs.h"
#include "ops/products.h"
#include "ops/reductions.h"
#include "planner/tuning.h"

namespace weir {
namespace {

class Reader {
 public:
  Reader(absl::FunctionRef<bool(const Node&)> is_hidden, Terms& terms)
      : is_hidden_(is_hidden), terms_(terms) {}

  Reading Run(const Node& root) && { return {Open(root, {}), std::move(opened_)}; }

 private:
  using Kind = Term::Kind;

  // How the way down from the root bears on a node.
  struct Way {
    Way Flipped(bool flips) const { return {is_flipped != flips, is_hidden, takes_kept}; }

    bool is_flipped = false;
    bool is_hidden = true;
    // A total or a diagonal looks through a product that is not loose too, since it is then itself
    // what later requests find.
    bool takes_kept = false;
  };

  const Term* Leaf(Kind kind, Structure structure, const NodePtr* node, Shape shape,
                   bool is_flipped) {
    if (is_flipped) std::swap(shape.rows, shape.cols);
    return terms_.Keep({.kind = kind,
                        .shape = shape,
                        .structure = structure,
                        .is_flipped = is_flipped,
                        .node = node});
  }

  const Term* Read(const Node& consumer, int input, Way way) {
    const NodePtr* node = &FormOrSelf(consumer.inputs()[input]);
    way.is_hidden = way.is_hidden && consumer.needs_inputs();
    // A transpose changes no bit, so anyone may see it.
    for (;; node = &FormOrSelf((*node)->inputs()[0]), way = way.Flipped(true)) {
      way.is_hidden = way.is_hidden && opened_.size() < kMostOpened && is_hidden_(**node);
      if ((*node)->linearity().role != Algebra::kTranspose) break;
      if (way.is_hidden) opened_.push_back(node->get());
    }
    const Linearity& linearity = (*node)->linearity();
    const bool has_gain = linearity.has_loose_term() || linearity.has_structured_term ||
                          (way.takes_kept && linearity.has_large_term);
    if (way.is_hidden && has_gain && linearity.structure == Structure::kNone) {
      opened_.push_back(node->get());
      return Open(**node, way);
    }
    // A sum makes a dense copy of a sparse operand, which a product has no need of.
    if ((*node)->kind() == Op::kToDense && !consumer.linearity().is_product())
      node = &FormOrSelf((*node)->inputs()[0]);
    return Leaf(Kind::kMatrix, (*node)->linearity().structure, node, (*node)->shape(),
                way.is_flipped);
  }

  const Term* Times(const Term* a, const Term* b, bool are_flipped = false) {
    return terms_.Keep(are_flipped ? ProductOf(b, a) : ProductOf(a, b));
  }

  const Term* Scaled(const Term* a, CellOp op, const NodePtr* by = nullptr, int64_t number = 0) {
    return terms_.Keep(ScaledAs({.op = op, .node = by, .number = number}, a));
  }

  const Term* Open(const Node& node, Way way) {
    using enum Algebra;
    switch (node.linearity().role) {
      case kSum:
      case kDifference: {
        const Term* const a = Read(node, 0, way);
        const Term* const b = Read(node, 1, way);
        const bool negates = node.linearity().role == kDifference;
        return terms_.Keep(SumOf(a, negates ? Scaled(b, CellOp::kNegate) : b));
      }
      case kNegation:
        return Scaled(Read(node, 0, way), CellOp::kNegate);
      case kScaling:
      case kDivision:
        return OpenMultiple(node, way);
      case kTotal:
      case kMean:
        return OpenTotal(node);
      case kMainDiagonal:
        return terms_.Keep(MainDiagonalOf(Read(node, 0, {.takes_kept = true})));
      case kSlice:
        return OpenSlice(node);
      case kGather: {
        const Term* const x = Read(node, 0, way);
        const Shape picks = {node.shape().rows, x->shape.rows, x->shape.dtype};
        return Times(Leaf(Kind::kPicks, Structure::kOneHot, &node.inputs()[1], picks, false), x);
      }
      default:
        return OpenProduct(node, way);
    }
  }

  const Term* OpenProduct(const Node& node, Way way) {
    way.takes_kept = false;
    way.is_hidden = node.linearity().role != Algebra::kRoundedProduct;
    const auto operand = [&](int i) {
      return Read(node, i,
                  way.Flipped(node.kind() == Op::kMatMul && ProductNode(node).is_flipped(i)));
    };
    const Term* a = nullptr;
    if (node.linearity().role == Algebra::kSolution) {
      const NodePtr& matrix = node.inputs()[0];
      a = Leaf(Kind::kInverse, Structure::kInverse, &matrix, matrix->shape(), way.is_flipped);
    } else {
      a = operand(0);
    }
    return Times(a, operand(1), way.is_flipped);
  }

  // A row or a column of factors is a diagonal matrix.
  const Term* OpenMultiple(const Node& node, Way way) {
    const int scaled = ScaledInput(node);
    const NodePtr& factors = node.inputs()[1 - scaled];
    const Term* const x = Read(node, scaled, way);
    const int64_t count = factors->shape().cells();
    if (count == 1) return Scaled(x, node.attrs<CellOp>(), &factors);
    const Term* const diagonal =
        Leaf(Kind::kScales, Structure::kDiagonal, &factors, {count, count, x->shape.dtype}, false);
    return Times(diagonal, x, (factors->shape().rows == 1) != way.is_flipped);
  }

  const Term* OpenTotal(const Node& node) {
    const Axis axis = node.attrs<ReduceAttrs>().axis;
    const Term* total = Read(node, 0, {.takes_kept = true});
    const Shape x = total->shape;
    const auto ones = [&](int64_t count, bool is_row) {
      return Leaf(Kind::kOnes, Structure::kNone, nullptr, {count, 1, x.dtype}, is_row);
    };
    if (axis != Axis::kEachCol) total = Times(total, ones(x.cols, false));
    if (axis != Axis::kEachRow) total = Times(ones(x.rows, true), total);
    if (node.linearity().role == Algebra::kTotal) return total;
    return Scaled(total, CellOp::kDivide, nullptr, x.cells() / node.shape().cells());
  }

  const Term* OpenSlice(const Node& node) {
    const auto [top, left] = node.attrs<Offset>();
    const Term* slice = Read(node, 0, {});
    const Shape x = slice->shape;
    const auto range = [&](int64_t first, int64_t count, int64_t of, bool is_of_cols) {
      Term lines =
          *Leaf(Kind::kRange, Structure::kOneHot, nullptr, {count, of, x.dtype}, is_of_cols);
      lines.number = first;
      return terms_.Keep(lines);
    };
    const Shape& shape = node.shape();
    if (shape.rows < x.rows) slice = Times(range(top, shape.rows, x.rows, false), slice);
    if (shape.cols < x.cols) slice = Times(slice, range(left, shape.cols, x.cols, true));
    return slice;
  }

  const absl::FunctionRef<bool(const Node&)> is_hidden_;
  Terms& terms_;
  std::vector<const Node*> opened_;
};

}  // namespace

Reading ReadTerm(const Node& root, absl::FunctionRef<bool(const Node&)> is_hidden, Terms& terms) {
  return Reader(is_hidden, terms).Run(root);
}

}  // namespace weir
