#include "weir/scans.h"

#include "kernels/dense/scan.h"
#include "ops/application.h"
#include "ops/reductions.h"

namespace weir {
namespace {

class ScanOp final : public OpDef {
 public:
  constexpr ScanOp(std::string_view name, ScanKind kind) : OpDef({.name = name}), kind_(kind) {}

  Matrix Of(const Matrix& x, Axis axis) const {
    return Application({*this, axis}, x).Build(x.shape());
  }

  std::string Describe(const Node& node) const override {
    return std::string(AxisText(node.attrs<Axis>()));
  }
  RowRule Rows(const Node& node, Side side) const override {
    return side == Side::kRows ? LineByLine(node.attrs<Axis>(), side) : RowRule();
  }
  std::unique_ptr<Kernel> MakeKernel(const Node&, const KernelSpec& spec,
                                     const Backend&) const override {
    return MakeScan(spec, kind_, spec.attrs<Axis>());
  }

 private:
  ScanKind kind_;
};

constexpr ScanOp kCumSum("CumSum", ScanKind::kSum);
constexpr ScanOp kCumProduct("CumProduct", ScanKind::kProduct);
constexpr ScanOp kCumMin("CumMin", ScanKind::kMin);
constexpr ScanOp kCumMax("CumMax", ScanKind::kMax);

}  // namespace

Matrix CumSum(const Matrix& x, Axis axis) { return kCumSum.Of(x, axis); }
Matrix CumProduct(const Matrix& x, Axis axis) { return kCumProduct.Of(x, axis); }
Matrix CumMin(const Matrix& x, Axis axis) { return kCumMin.Of(x, axis); }
Matrix CumMax(const Matrix& x, Axis axis) { return kCumMax.Of(x, axis); }

}  // namespace weir
