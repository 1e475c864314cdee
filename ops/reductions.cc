#include "ops/reductions.h"

#include <cmath>

#include "kernels/fused/order.h"
#include "ops/application.h"
#include "ops/cellwise.h"
#include "ops/constants.h"
#include "ops/sparse.h"
#include "weir/cellwise.h"
#include "weir/reductions.h"

namespace weir {
namespace {

class ReduceOp final : public SteplessOp {
 public:
  constexpr ReduceOp()
      : SteplessOp({.name = "Reduce", .kind = Op::kReduce, .takes = kReducedTypes}) {}

  std::string_view Name(const Operator& op) const override {
    return weir::Name(op.attrs<ReduceAttrs>().reducer);
  }
  std::string Describe(const Node& node) const override {
    return std::string(AxisText(node.attrs<ReduceAttrs>().axis));
  }

  // The states that its kernel leaves, to be joined.
  size_t WorkspaceBytes(const Node& node, int64_t, size_t slab_bytes) const override {
    const Shape& x = node.inputs()[0]->shape();
    const auto attrs = node.attrs<ReduceAttrs>();
    if (attrs.axis != Axis::kEachCol) return RowStateBytes(x);
    return ColumnStateBytes(RowOrder::Of(node.op().method, x, slab_bytes), x,
                            StateBytes(attrs.reducer, x.dtype));
  }

  // The planner joins the parts of a sum as states.
  RowRule Rows(const Node& node, Side side) const override {
    const auto attrs = node.attrs<ReduceAttrs>();
    return {.form = attrs.axis == EachOf(side) ? Form::kByRows : Form::kSummed,
            .is_aligned = side == Side::kRows || !attrs.gives_states};
  }

  Algebra AlgebraOf(const Node& node) const override { return node.attrs<ReduceAttrs>().algebra(); }

  Role FusionRole(const Node& node) const override {
    return node.attrs<ReduceAttrs>().axis == Axis::kEachRow ? Role::kRowReduction
                                                            : Role::kAggregate;
  }
};

constexpr ReduceOp kReduce;

// For one of kReducedTypes that the reducer takes.
Matrix ReduceAsItIs(Reducer reducer, const Matrix& x, Axis axis) {
  const Shape shape = {axis == Axis::kEachRow ? x.rows() : 1, axis == Axis::kEachCol ? x.cols() : 1,
                       ResultType(reducer, x.dtype())};
  Application application({kReduce, ReduceAttrs{reducer, axis}}, x);
  if (ReducedCount(x.shape(), axis) == 0) {
    const std::optional<double> of_nothing = InfoOf(reducer).of_nothing;
    if (application.Require(of_nothing.has_value(), "there are no cells to choose from").ok())
      return Constant(Name(reducer), shape, *of_nothing);
  }
  if (application.ok() && x.is_sparse()) return SparseReduce(reducer, x, axis);
  return application.Build(shape);
}

Matrix ReduceIntegers(Reducer reducer, const Matrix& x, Axis axis) {
  if (IsSpread(reducer) || reducer == Reducer::kMean)
    return ReduceAsItIs(reducer, Cast(x, DType::kDouble), axis);
  const Matrix wide = Cast(x, DType::kInt64);
  switch (reducer) {
    case Reducer::kSum:
      return ReduceAsItIs(Reducer::kIntegerSum, wide, axis);
    case Reducer::kSumOfSquares:
      return ReduceAsItIs(Reducer::kIntegerSum, wide * wide, axis);
    case Reducer::kProduct:
      return ReduceAsItIs(Reducer::kIntegerProduct, wide, axis);
    default:
      break;
  }
  // A GPU compares floats in a quarter of the instructions, and they hold every byte.
  const Matrix compared = x.dtype() == DType::kUint8 ? Cast(x, DType::kFloat) : wide;
  return Cast(ReduceAsItIs(reducer, compared, axis), ResultType(reducer, x.dtype()));
}

// The casts fuse with the reduction, so narrow cells are read as they are stored.
Matrix Reduce(Reducer reducer, const Matrix& x, Axis axis) {
  if (!IsFloating(x.dtype())) return ReduceIntegers(reducer, x, axis);
  return Cast(ReduceAsItIs(reducer, Widened(x), axis), ResultType(reducer, x.dtype()));
}

absl::Status CheckFloating(std::string_view name, const Matrix& x) {
  return Application(name, {NodeOf(x)}).RequireType(kAllFloatingTypes).status();
}

}  // namespace

constinit const OpDef& kReduceOp = kReduce;

Matrix Sum(const Matrix& x, Axis axis) { return Reduce(Reducer::kSum, x, axis); }
Matrix Product(const Matrix& x, Axis axis) { return Reduce(Reducer::kProduct, x, axis); }
Matrix Mean(const Matrix& x, Axis axis) { return Reduce(Reducer::kMean, x, axis); }
Matrix Min(const Matrix& x, Axis axis) { return Reduce(Reducer::kMin, x, axis); }
Matrix Max(const Matrix& x, Axis axis) { return Reduce(Reducer::kMax, x, axis); }
Matrix ArgMin(const Matrix& x, Axis axis) { return Reduce(Reducer::kArgMin, x, axis); }
Matrix ArgMax(const Matrix& x, Axis axis) { return Reduce(Reducer::kArgMax, x, axis); }

Matrix Sum(Matrix&& x, Axis axis) { return Relinquishing(Sum(x, axis), x); }
Matrix Sum(Matrix&& x) { return Relinquishing(Sum(x), x); }
Matrix Mean(Matrix&& x, Axis axis) { return Relinquishing(Mean(x, axis), x); }
Matrix Mean(Matrix&& x) { return Relinquishing(Mean(x), x); }

Matrix SumOfSquares(const Matrix& x, Axis axis) { return Reduce(Reducer::kSumOfSquares, x, axis); }

Matrix Variance(const Matrix& x, Axis axis, Estimator estimator) {
  return Reduce(estimator == Estimator::kSample ? Reducer::kSampleVariance : Reducer::kVariance, x,
                axis);
}

Matrix StandardDeviation(const Matrix& x, Axis axis, Estimator estimator) {
  return Reduce(estimator == Estimator::kSample ? Reducer::kSampleStandardDeviation
                                                : Reducer::kStandardDeviation,
                x, axis);
}

Matrix LogSumExp(const Matrix& x, Axis axis) {
  if (absl::Status bad = CheckFloating("LogSumExp", x); !bad.ok()) return ErrorMatrix(bad);
  if (x.shape().cells() == 0) return Log(Sum(x, axis));
  const Matrix cells = Widened(x);
  const Matrix largest = Max(cells, axis);
  // Taking away an infinity would give NaN.
  const Matrix shift = Where(Abs(largest) < HUGE_VAL, largest, 0);
  return Cast(Log(Sum(Exp(cells - shift), axis)) + shift, x.dtype());
}

Matrix Softmax(const Matrix& x, Axis axis) {
  if (absl::Status bad = CheckFloating("Softmax", x); !bad.ok()) return ErrorMatrix(bad);
  if (x.shape().cells() == 0) return x;
  const Matrix cells = Widened(x);
  const Matrix weights = Exp(cells - Max(cells, axis));
  return Cast(weights * (1 / Sum(weights, axis)), x.dtype());
}

}  // namespace weir
