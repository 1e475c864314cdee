#include "ops/states.h"

#include "base/shape.h"
#include "kernels/dense/states.h"
#include "ops/application.h"
#include "ops/plain_op.h"
#include "ops/reductions.h"
#include "ops/sparse.h"

namespace weir {
namespace {

// Of (states) or (states, later states).
class MergeOp final : public PlainOp {
 public:
  constexpr MergeOp() : PlainOp({.name = "MergeStates", .takes = kAllTypes}, From<RunStates>) {}

  std::string_view Name(const Operator& op) const override {
    return weir::Name(op.attrs<MergeAttrs>().reducer);
  }
  RowRule Rows(const Node& node, Side side) const override {
    const bool by_rows = side == Side::kRows && node.attrs<MergeAttrs>().fold == 1;
    return {.form = by_rows ? Form::kByRows : Form::kWhole};
  }
};

constexpr MergeOp kMerge;

}  // namespace

int64_t States::Words() const {
  return static_cast<int64_t>(StateBytes(reducer_, dtype_) / sizeof(float));
}

// One that is its own state has the key that it would have as a result.
Matrix States::Of(const Matrix& x, Axis axis, const Method& method) const {
  const bool is_result = InfoOf(reducer_).is_own_state;
  const Operator op(x.is_sparse() ? kSparseReduceOp : kReduceOp,
                    ReduceAttrs{reducer_, axis, !is_result},
                    IsOrdered(reducer_) ? method : Method());
  return Application(op, x).Build(
      {axis == Axis::kEachRow ? x.rows() : 1,
       (axis == Axis::kEachCol ? x.cols() : 1) * (is_result ? 1 : Words()),
       is_result ? dtype_ : DType::kFloat});
}

Matrix States::Join(const Matrix& earlier, const Matrix& later, int64_t offset) const {
  const MergeAttrs attrs = {.reducer = reducer_,
                            .dtype = dtype_,
                            .offset = InfoOf(reducer_).position_of.has_value() ? offset : 0};
  return Application({kMerge, attrs}, earlier, later).Build(earlier.shape());
}

Matrix States::Fold(const Matrix& states, int64_t fold, int64_t count) const {
  Shape shape = WithLength(states.shape(), Side::kRows, CeilDiv(states.rows(), fold));
  if (count > 0) {
    shape.cols =
        static_cast<int64_t>(shape.cols * SizeOf(shape.dtype) / StateBytes(reducer_, dtype_));
    shape.dtype = ResultType(reducer_, dtype_);
  }
  const MergeAttrs attrs = {.reducer = reducer_, .dtype = dtype_, .fold = fold, .count = count};
  return Application({kMerge, attrs}, states).Build(shape);
}

Matrix States::Finish(Matrix states, int64_t count, bool joins_rows) const {
  constexpr int64_t kMostFolded = 64;  // By one thread.
  while (joins_rows && states.rows() > kMostFolded) states = Fold(states, kMostFolded, 0);
  return Fold(states, joins_rows ? states.rows() : 1, count);
}

}  // namespace weir
