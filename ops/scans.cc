#include "weir/scans.h"

#include "kernels/dense/scan.h"
#include "ops/application.h"
#include "ops/plain_op.h"
#include "ops/reductions.h"

namespace weir {
namespace {

class ScanOp final : public PlainOp {
 public:
  using PlainOp::PlainOp;

  Matrix Of(const Matrix& x, Axis axis) const {
    return Application({*this, axis}, x).Build(x.shape());
  }

  std::string Describe(const Node& node) const override {
    return std::string(AxisText(node.attrs<Axis>()));
  }
  RowRule Rows(const Node& node, Side side) const override {
    return side == Side::kRows ? LineByLine(node.attrs<Axis>(), side) : RowRule();
  }
};

constexpr ScanOp kCumSum({.name = "CumSum"}, From<MakeScan, ScanKind::kSum>);
constexpr ScanOp kCumProduct({.name = "CumProduct"}, From<MakeScan, ScanKind::kProduct>);
constexpr ScanOp kCumMin({.name = "CumMin"}, From<MakeScan, ScanKind::kMin>);
constexpr ScanOp kCumMax({.name = "CumMax"}, From<MakeScan, ScanKind::kMax>);

}  // namespace

Matrix CumSum(const Matrix& x, Axis axis) { return kCumSum.Of(x, axis); }
Matrix CumProduct(const Matrix& x, Axis axis) { return kCumProduct.Of(x, axis); }
Matrix CumMin(const Matrix& x, Axis axis) { return kCumMin.Of(x, axis); }
Matrix CumMax(const Matrix& x, Axis axis) { return kCumMax.Of(x, axis); }

}  // namespace weir
