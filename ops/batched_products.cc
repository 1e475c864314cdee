// Many products of one shape, whose operands lie one above another.

#include <limits>
#include "base/shape.h"
#include "kernels/dense/matmul.h"
#include "kernels/products/choice.h"
#include "ops/application.h"
#include "ops/binds.h"
#include "ops/products.h"
#include "weir/linalg.h"
#include "weir/structure.h"

namespace weir {
namespace {

class BatchMatMulOp final : public OpDef {
 public:
  constexpr BatchMatMulOp() : OpDef({.name = "BatchMatMul", .takes = kAllFloatingTypes}) {}

  std::string Describe(const Node& node) const override {
    return absl::StrCat(" of ", node.attrs<MatMulAttrs>().batches);
  }
  std::string_view InputSuffix(const Node& node, size_t input) const override {
    return node.attrs<MatMulAttrs>().is_flipped[input] ? "'" : "";
  }

  std::optional<double> Flops(const Node& node) const override { return ProductFlops(node); }
  bool UsesLibrary(const Node&) const override { return true; }
  size_t WorkspaceBytes(const Node&, int64_t, size_t slab_bytes) const override {
    return std::min(slab_bytes, kBlasWorkspace);
  }

  // Its bits may depend on the number of members in a call, so it is cut only between calls.
  RowRule Rows(const Node& node, Side side) const override {
    const bool is_cut = side == Side::kRows && GroupOf(node) < node.attrs<MatMulAttrs>().batches;
    return {.form = is_cut ? Form::kByRows : Form::kWhole, .is_aligned = false};
  }
  Matrix Piece(const Node& node, const Cut& cut) const override {
    auto attrs = node.attrs<MatMulAttrs>();
    const int64_t all = attrs.batches;
    const int64_t height = node.shape().rows / all;
    const int64_t group = GroupOf(node);
    std::vector<Matrix> pieces;
    for (int64_t first = cut.range.begin / height / group * group; first * height < cut.range.end;
         first += group) {
      attrs.batches = static_cast<int32_t>(std::min(group, all - first));
      Nodes operands;
      for (const NodePtr& whole : node.inputs()) {
        const int64_t each = whole->shape().rows / all;
        operands.push_back(
            NodeOf(cut.rows_of(whole, {first * each, (first + attrs.batches) * each})));
      }
      const Shape shape = WithLength(node.shape(), Side::kRows, attrs.batches * height);
      pieces.push_back(Slice(Reapply(node, {*this, attrs}, std::move(operands), shape),
                             {std::max<int64_t>(cut.range.begin - first * height, 0),
                              std::min(cut.range.end - first * height, shape.rows)}));
    }
    return Bound(Side::kRows, NodesOf(pieces), BindKind::kPanels);
  }

  std::unique_ptr<Kernel> MakeKernel(const Node&, const KernelSpec& spec,
                                     const Backend& backend) const override {
    return MakeProduct(spec, backend);
  }

 private:
  static int64_t GroupOf(const Node& node) {
    return MembersPerCall(node.attrs<MatMulAttrs>(), node.inputs()[0]->shape(),
                          node.inputs()[1]->shape(), node.shape());
  }
};

constexpr BatchMatMulOp kBatchMatMul;

}  // namespace

Matrix BatchMatMul(const Matrix& a, const Matrix& b, int64_t batches,
                   const BatchMatMulOptions& options) {
  const bool is_count = batches > 0 && batches <= std::numeric_limits<int32_t>::max();
  const MatMulAttrs attrs = {.is_flipped = {options.transpose_a, options.transpose_b},
                             .is_batch = true,
                             .batches = static_cast<int32_t>(is_count ? batches : 1)};
  const Shape left = {a.rows() / attrs.batches, a.cols()};
  const Shape right = {b.rows() / attrs.batches, b.cols()};
  const DType result = options.result.value_or(a.dtype());
  Application application({kBatchMatMul, attrs}, a, b);
  RequireResultType(application, a.dtype(), result)
      .Require(is_count, "the number of products must be from 1 to 2^31 - 1")
      .Require(a.rows() % attrs.batches == 0 && b.rows() % attrs.batches == 0,
               "the number of products must divide both operands' rows")
      .Require(attrs.Terms(a.shape()) == (options.transpose_b ? right.cols : right.rows),
               "the inner sizes differ")
      .Require(
          !options.transpose_a || left.cols <= std::numeric_limits<int64_t>::max() / attrs.batches,
          "the result has too many rows");
  if (!application.ok()) return ErrorMatrix(application.status());
  return application.Build({attrs.batches * (options.transpose_a ? left.cols : left.rows),
                            options.transpose_b ? right.rows : right.cols, result});
}

}  // namespace weir
