#include "weir/scans.h"

#include "kernels/dense/recurrence.h"
#include "kernels/dense/scan.h"
#include "ops/application.h"
#include "ops/cellwise.h"
#include "ops/plain_op.h"
#include "ops/reductions.h"
#include "weir/cellwise.h"

namespace weir {
namespace {

class ScanOp : public PlainOp {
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

class RecurrenceOp final : public ScanOp {
 public:
  constexpr RecurrenceOp() : ScanOp("LinearRecurrence", From<MakeRecurrence>) {}

  size_t WorkspaceBytes(const Node& node, int64_t, size_t) const override {
    return RecurrenceWorkspaceBytes(node.attrs<Axis>(), node.shape());
  }
};

constexpr RecurrenceOp kRecurrence;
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

Matrix LinearRecurrence(const Matrix& factors, const Matrix& terms, Axis axis) {
  Application checks("LinearRecurrence", {NodeOf(factors), NodeOf(terms)});
  checks.RequireType(kAllFloatingTypes)
      .Require((factors.rows() == terms.rows() || factors.rows() == 1) &&
                   (factors.cols() == terms.cols() || factors.cols() == 1),
               "each side of the factors must be that of the terms, or 1");
  if (!checks.ok()) return ErrorMatrix(checks.status());
  const Matrix wide = Widened(terms);
  Matrix stretched = Widened(factors);
  if (factors.rows() != terms.rows() || factors.cols() != terms.cols())
    stretched = stretched * Fill(terms.rows(), terms.cols(), 1, wide.dtype());
  return Cast(Application({kRecurrence, axis}, stretched, wide).Build(wide.shape()), terms.dtype());
}

}  // namespace weir
