
#include "kernels/dense/indexing.h"
#include "ops/application.h"
#include "ops/plain_op.h"
#include "weir/structure.h"

namespace weir {
namespace {

class ReverseOp final : public PlainOp {
 public:
  constexpr ReverseOp() : PlainOp({.name = "Reverse", .takes = kAllTypes}, From<RunReverse>) {}

  std::string Describe(const Node& node) const override {
    return std::string(AxisText(node.attrs<Axis>()));
  }

  RowRule Rows(const Node& node, Side side) const override {
    if (side == Side::kCols) return {};
    return {.form = Form::kByRows, .is_aligned = node.attrs<Axis>() == Axis::kEachRow};
  }
  // Unless each row stays where it is, the first rows come from the last.
  Matrix Piece(const Node& node, const Cut& cut) const override {
    const int64_t rows = node.shape().rows;
    const Range mirrored = {rows - cut.range.end, rows - cut.range.begin};
    const Axis axis = node.attrs<Axis>();
    return Reverse(cut.rows_of(node.inputs()[0], axis == Axis::kEachRow ? cut.range : mirrored),
                   axis);
  }
};

constexpr ReverseOp kReverse;

}  // namespace

Matrix Reverse(const Matrix& x, Axis axis) {
  return Application({kReverse, axis}, x).Build(x.shape());
}

}  // namespace weir
