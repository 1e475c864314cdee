#include "weir/norms.h"

#include <bit>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "kernels/norms/norms.h"
#include "ops/application.h"

namespace weir {
namespace {

// Of x, the scale and, for LayerNorm, the shift.
class NormOp final : public OpDef {
 public:
  constexpr explicit NormOp(std::string_view name)
      : OpDef({.name = name, .takes = kAllFloatingTypes}) {}

  Matrix Of(Nodes inputs, double epsilon) const {
    Application application({*this, NormAttrs{std::bit_cast<int64_t>(epsilon)}}, std::move(inputs));
    const Shape x = application.inputs()[0]->shape();
    for (size_t i = 1; i < application.inputs().size(); ++i) {
      const Shape& row = application.inputs()[i]->shape();
      application.Require(row.rows == 1 && row.cols == x.cols,
                          i == 1 ? "the scale must be one row, as wide as x"
                                 : "the shift must be one row, as wide as x");
    }
    return application
        .Require(epsilon >= 0 && std::isfinite(epsilon), "epsilon must be finite and not negative")
        .Build(x);
  }

  std::string Describe(const Node& node) const override {
    return absl::StrCat(" epsilon ", node.attrs<NormAttrs>().epsilon());
  }
  RowRule Rows(const Node&, Side side) const override {
    if (side == Side::kCols) return {};
    return {.form = Form::kByRows, .cut = RowRule::First(1)};
  }
  bool ReadsColumnSlices(const Node&, size_t input) const override { return input == 0; }

  std::unique_ptr<Kernel> MakeKernel(const Node&, const KernelSpec& spec,
                                     const Backend& backend) const override {
    return backend.modules != nullptr ? MakeCudaNorm(spec, *backend.modules) : MakeCpuNorm(spec);
  }
};

constexpr NormOp kLayerNorm("LayerNorm");
constexpr NormOp kRmsNorm("RmsNorm");

}  // namespace

Matrix LayerNorm(const Matrix& x, const Matrix& scale, const Matrix& shift, double epsilon) {
  return kLayerNorm.Of({NodeOf(x), NodeOf(scale), NodeOf(shift)}, epsilon);
}

Matrix RmsNorm(const Matrix& x, const Matrix& scale, double epsilon) {
  return kRmsNorm.Of({NodeOf(x), NodeOf(scale)}, epsilon);
}

}  // namespace weir
