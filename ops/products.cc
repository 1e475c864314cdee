#include "ops/products.h"

#include <algorithm>
#include "base/shape.h"
#include "kernels/dense/batches.h"
#include "kernels/dense/matmul.h"
#include "kernels/dense/small_shapes.h"
#include "kernels/fused/dots.h"
#include "kernels/fused/order.h"
#include "kernels/products/choice.h"
#include "kernels/products/tiling.h"
#include "kernels/sparse/sampled_product.h"
#include "memory/block.h"
#include "ops/application.h"
#include "ops/sparse.h"
#include "ops/structured.h"
#include "ops/tuning.h"
#include "weir/cellwise.h"
#include "weir/linalg.h"

namespace weir {
namespace {

using MethodKind = Method::Kind;

class MatMulOp final : public OpDef {
 public:
  constexpr MatMulOp()
      : OpDef({.name = "MatMul", .kind = Op::kMatMul, .takes = kAllFloatingTypes}) {}

  std::string Describe(const Node& node) const override {
    return ProductNode(node).allows_tf32() ? " in TF32" : "";
  }
  std::string_view InputSuffix(const Node& node, size_t input) const override {
    return ProductNode(node).is_flipped(input) ? "'" : "";
  }

  std::optional<double> Flops(const Node& node) const override { return ProductFlops(node); }

  size_t WorkspaceBytes(const Node& node, int64_t slab_rows, size_t slab_bytes) const override {
    const ProductNode product(node);
    const Method& method = product.method();
    const Shape& a = product.operand(0)->shape();
    const Shape& b = product.operand(1)->shape();
    if (method.kind == MethodKind::kStacked && slab_rows > 0) {
      const int64_t longest = std::max(slab_rows, method.shares_left ? a.cols : b.cols);
      return 2 * longest * method.size * SizeOf(a.dtype);
    }
    if (product.is_sixteen_bit()) {
      // The copy engine needs rows that start at multiples of 16 bytes, or else a copy.
      const auto padded = [](const Shape& shape, int64_t rows) -> size_t {
        return shape.cols % 8 == 0 ? 0 : BlockBytes(rows * RoundUp<int64_t>(shape.cols, 8) * 2);
      };
      const bool cuts_b = slab_rows > 0 && product.is_flipped(0);
      return padded(a, slab_rows > 0 ? slab_rows : a.rows) + padded(b, cuts_b ? slab_rows : b.rows);
    }
    if (!product.is_generated()) return 0;
    if (!product.is_flipped(0)) return RowStateBytes(a);
    const Shape& wide = a.cols >= b.cols ? a : b;
    return ColumnStateBytes(RowOrder::Of(method, wide, slab_bytes), wide,
                            std::min(a.cols, b.cols) * SizeOf(a.dtype));
  }

  bool UsesLibrary(const Node& node) const override {
    return !HasOwnOrder(node) && !ProductNode(node).is_generated();
  }

  // A B goes by the rows of A, and A'B is a sum over the rows of both.
  RowRule Rows(const Node& node, Side side) const override {
    const ProductNode product(node);
    const Method& method = product.method();
    const bool is_in_stack = method.kind == MethodKind::kStacked && !method.shares_left;
    const bool is_whole = product.is_flipped(0) ? product.is_flipped(1) || HasOwnOrder(node)
                                                : is_in_stack || method.kind == MethodKind::kApart;
    if (is_whole || side == Side::kCols) return {};
    return {.form = product.is_flipped(0) ? Form::kSummed : Form::kByRows,
            .cut = RowRule::First(product.is_flipped(0) ? 2 : 1),
            .needs_slabs = UsesLibrary(node)};
  }

  // A library's order depends on the number of rows, and that of Weir's own kernels does not.
  std::optional<StackRule> Stacking(const Node& node, int capability) const override {
    const ProductNode product(node);
    if (product.is_flipped(0) || product.method() != Method()) return std::nullopt;
    StackRule rule = {Rows(node, Side::kRows)};
    if (product.is_generated()) return rule;
    if (HasTensorKernels(capability) && product.suits_tensor_cores()) {
      const auto has_inner_parts = [&](int i) {
        return product.operand(i)->parts() && product.operand(i)->parts().side == product.inner(i);
      };
      rule.takes_any_rewrite = product.is_sixteen_bit() && product.is_flipped(1) &&
                               product.terms() <= kNeverSplitTerms && !has_inner_parts(0) &&
                               !has_inner_parts(1);
      return rule;
    }
    const auto is_small = [&](int64_t rows) {
      return IsSmallProduct(node.attrs<MatMulAttrs>(), product.operand(0)->shape(),
                            WithLength(node.shape(), Side::kRows, rows));
    };
    if (capability == 0 || node.shape().cells() == 0 || !is_small(node.shape().rows))
      return std::nullopt;
    for (rule.most_rows = 1; is_small(2 * rule.most_rows);) rule.most_rows *= 2;
    return rule;
  }

  bool ReadsColumnSlices(const Node& node, size_t /*input*/) const override {
    return TakesEpilogue(node);
  }

  Algebra AlgebraOf(const Node& node) const override {
    const ProductNode product(node);
    return product.is_sixteen_bit() || product.allows_tf32() ? Algebra::kRoundedProduct
                                                             : Algebra::kProduct;
  }

  Role FusionRole(const Node& node) const override {
    const ProductNode product(node);
    if (!product.is_generated()) return Role::kNone;
    return product.is_flipped(0) ? Role::kCrossProduct : Role::kRowProduct;
  }

  std::optional<Likeness> LikenessOf(const Node& node) const override {
    const ProductNode product(node);
    const Method& method = product.method();
    if (method.kind == MethodKind::kStacked) {
      const int shared = method.shares_left ? 0 : 1;
      const int64_t width = method.shares_left ? node.shape().cols : node.shape().rows;
      return Likeness{.make_kernel = MakeStackedProducts,
                      .traits = {product.flags(shared), shared, method.size},
                      .shared_input = shared,
                      .place = {method.position, method.position + width}};
    }
    if (method.kind == MethodKind::kSampled || product.is_sixteen_bit()) return std::nullopt;
    if (IsDotProduct(node.attrs<MatMulAttrs>(), node.shape(), product.terms()))
      return Likeness{.make_kernel = MakeDots, .traits = {product.terms()}, .copies_inputs = false};
    return product.is_tiny() ? std::optional(Likeness{MakeSmallProducts}) : std::nullopt;
  }

  std::unique_ptr<Kernel> MakeKernel(const Node&, const KernelSpec& spec,
                                     const Backend& backend) const override {
    if (spec.method.kind == MethodKind::kSampled) return MakeSampledOrderProduct(spec);
    if (spec.method.kind == MethodKind::kStacked)
      return MakeStackedProducts({{spec}}, backend.device);
    const auto attrs = spec.attrs<MatMulAttrs>();
    const bool is_dot = kFloatTypes.Has(spec.inputs[0].dtype) &&
                        IsDotProduct(attrs, spec.outputs[0], attrs.Terms(spec.inputs[0]));
    return is_dot ? MakeDots({{spec}}, backend.device) : MakeProduct(spec, backend);
  }

 private:
  static bool HasOwnOrder(const Node& node) {
    const MethodKind kind = node.op().method.kind;
    return kind == MethodKind::kSampled || kind == MethodKind::kApart;
  }
};

constexpr MatMulOp kMatMul;

// Looks through transposes to the matrix that is stored, and says whether it must be flipped.
bool AddUntransposed(const NodePtr& operand, Nodes& stored) {
  const NodePtr* node = &operand;
  bool flipped = false;
  for (; (*node)->kind() == Op::kTranspose; flipped = !flipped) node = (*node)->inputs().data();
  stored.push_back(*node);
  return flipped;
}

}  // namespace

constinit const OpDef& kMatMulOp = kMatMul;

double ProductFlops(const Node& node) {
  const Shape& a = node.inputs()[0]->shape();
  return 2.0 * node.shape().cells() * node.attrs<MatMulAttrs>().Terms(a) /
         (kSixteenBitTypes.Has(a.dtype) ? kSixteenBitSpeedup : 1);
}

Application& RequireResultType(Application& application, DType operands, DType result) {
  return application.Require(
      result == operands || (kSixteenBitTypes.Has(operands) && result == DType::kFloat),
      "the result must have the operands' type, or be float if they have 16 bits");
}

bool TakesEpilogue(const Node& node) {
  if (node.kind() != Op::kMatMul || !node.def().UsesLibrary(node)) return false;
  const ProductNode product(node);
  return product.method().kind != MethodKind::kStacked && product.suits_tensor_cores();
}

Matrix MatMul(const Matrix& a, const Matrix& b, const MatMulOptions& options) {
  const DType result = options.result.value_or(a.dtype());
  Application as_written(kMatMul, a, b);
  as_written.Require(a.cols() == b.rows(), "the inner sizes differ");
  if (!RequireResultType(as_written, a.dtype(), result).ok())
    return ErrorMatrix(as_written.status());
  if (DecidesStructure(a, b)) {
    std::optional<Matrix> structured = StructuredProduct(a, b, options);
    return structured.has_value() ? *std::move(structured) : SparseMatMul(a, b);
  }
  Nodes stored;
  const MatMulAttrs attrs = {
      {AddUntransposed(NodeOf(a), stored), AddUntransposed(NodeOf(b), stored)},
      options.allow_tf32 && a.dtype() == DType::kFloat};
  return BuildProduct({kMatMul, attrs}, std::move(stored), {a.rows(), b.cols(), result});
}

Matrix MatMul(Matrix&& a, const Matrix& b, const MatMulOptions& options) {
  return Relinquishing(MatMul(a, b, options), a);
}
Matrix MatMul(const Matrix& a, Matrix&& b, const MatMulOptions& options) {
  return Relinquishing(MatMul(a, b, options), b);
}
Matrix MatMul(Matrix&& a, Matrix&& b, const MatMulOptions& options) {
  return Relinquishing(MatMul(a, b, options), a, b);
}

// A sum over stored rows may be taken in slabs, which must be added before they are rounded.
Matrix BuildProduct(const Operator& op, Nodes operands, const Shape& shape) {
  Application application(op, std::move(operands));
  if (!op.attrs<MatMulAttrs>().is_flipped[0] || !kSixteenBitTypes.Has(shape.dtype))
    return application.Build(shape);
  return Cast(application.Build({shape.rows, shape.cols, DType::kFloat}), shape.dtype);
}

bool ProductNode::is_narrow() const {
  const Shape& a = operand(0)->shape();
  const Shape& b = operand(1)->shape();
  if (a.cells() == 0 || b.cells() == 0 || (is_flipped(0) && is_flipped(1)) || is_sixteen_bit())
    return false;
  const int64_t narrow = is_flipped(0) ? std::min(a.cols, b.cols) : shape().cols;
  const int64_t wide = is_flipped(0) ? std::max(a.cols, b.cols) : a.cols;
  if (narrow == 1) return true;
  if (narrow >= wide || wide > kWidestNarrowProduct) return false;
  return narrow <= kAlwaysNarrow ||
         narrow * wide * static_cast<int64_t>(SizeOf(a.dtype)) <= kMostNarrowSideBytes;
}

bool ProductNode::is_tiny() const {
  return IsTinyProduct(shape(), terms()) && !suits_tensor_cores();
}

bool ProductNode::suits_tensor_cores() const {
  return SuitsTensorCores(attrs_, operand(0)->shape().dtype, shape(), terms());
}

std::optional<int> ProductNode::shared_operand() const {
  const size_t copied = std::min(bytes(0), bytes(1)) + shape().bytes();
  if (bytes(0) == 0 || bytes(1) == 0 || copied > std::max(bytes(0), bytes(1)) / 4)
    return std::nullopt;
  return bytes(0) >= bytes(1) ? 0 : 1;
}

bool ProductNode::is_generated() const {
  using enum Method::Kind;
  return (method().kind == kUsual || method().kind == kPanel) && is_narrow();
}

Matrix ProductNode::Of(Nodes operands, const Method& method) const {
  const Shape shape = {Length(operands[0]->shape(), outer(0)),
                       Length(operands[1]->shape(), outer(1)), node_.shape().dtype};
  MatMulAttrs attrs = attrs_;
  for (int i = 0; i < 2; ++i) {
    if (operands[i] == operand(i) || operands[i]->kind() != Op::kTranspose) continue;
    operands[i] = NodePtr(operands[i]->inputs()[0]);
    attrs.is_flipped[i] = !attrs.is_flipped[i];
  }
  if (is_sixteen_bit()) return BuildProduct({kMatMul, attrs, method}, std::move(operands), shape);
  return Reapply(node_, {kMatMul, attrs, method}, std::move(operands), shape);
}

Matrix ProductNode::Of(Nodes operands) const {
  return Of(std::move(operands), method().kind == Method::Kind::kStacked ? method() : Method());
}

}  // namespace weir
