#include "weir/scans.h"

#include "kernels/dense/scan.h"
#include "ops/application.h"
#include "ops/plain_op.h"
#include "ops/reductions.h"
#include "weir/cellwise.h"

namespace weir {
namespace {

class ScanOp final : public PlainOp {
 public:
  constexpr ScanOp(std::string_view name, Factory factory)
      : PlainOp({.name = name, .takes = kReducedTypes}, factory) {}

  // In the type that x is scanned in.
  Matrix Of(const Matrix& x, Axis axis) const {
    const Matrix wide = Cast(x, ReducedType(x.dtype()));
    return Application({*this, axis}, wide).Build(wide.shape());
  }

  std::string Describe(const Node& node) const override {
    return std::string(AxisText(node.attrs<Axis>()));
  }
  RowRule Rows(const Node& node, Side side) const override {
    return side == Side::kRows ? LineByLine(node.attrs<Axis>(), side) : RowRule();
  }
};

constexpr ScanOp kCumSum("CumSum", From<MakeScan, ScanKind::kSum>);
constexpr ScanOp kCumProduct("CumProduct", From<MakeScan, ScanKind::kProduct>);
constexpr ScanOp kCumMin("CumMin", From<MakeScan, ScanKind::kMin>);
constexpr ScanOp kCumMax("CumMax", From<MakeScan, ScanKind::kMax>);

// Totals of integers stay int64.
Matrix AsTotals(const Matrix& totals, DType dtype) {
  return IsFloating(dtype) ? Cast(totals, dtype) : totals;
}

}  // namespace

Matrix CumSum(const Matrix& x, Axis axis) { return AsTotals(kCumSum.Of(x, axis), x.dtype()); }
Matrix CumProduct(const Matrix& x, Axis axis) {
  return AsTotals(kCumProduct.Of(x, axis), x.dtype());
}
Matrix CumMin(const Matrix& x, Axis axis) { return Cast(kCumMin.Of(x, axis), x.dtype()); }
Matrix CumMax(const Matrix& x, Axis axis) { return Cast(kCumMax.Of(x, axis), x.dtype()); }

}  // namespace weir
