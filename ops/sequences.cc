#include "weir/sequences.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "kernels/sequences/attention.h"
#include "ops/application.h"
#include "ops/segments.h"

namespace weir {
namespace {

// Of q, k, v and any offsets.
class AttentionOp final : public OpDef {
 public:
  constexpr AttentionOp()
      : OpDef({.name = "Attention", .takes = kAllFloatingTypes, .untyped_inputs = 0b1000}) {}

  std::string Describe(const Node& node) const override {
    const auto attrs = node.attrs<AttentionAttrs>();
    return absl::StrCat(
        " heads ", attrs.heads,
        attrs.key_heads != attrs.heads ? absl::StrCat(" over ", attrs.key_heads) : "",
        attrs.is_causal != 0 ? " causal" : "", " scale ", attrs.scale());
  }

  // As if the sentences were equally long.
  std::optional<double> Flops(const Node& node) const override {
    const Nodes& inputs = node.inputs();
    const auto attrs = node.attrs<AttentionAttrs>();
    const Shape& q = inputs[0]->shape();
    const double sentences =
        inputs.size() > 3 ? std::max<int64_t>(inputs[3]->shape().cells() - 1, 1) : 1;
    const auto all_keys = static_cast<double>(inputs[1]->shape().rows);
    const double hidden = attrs.is_causal != 0 ? (all_keys - attrs.extra_keys) / 2 : 0;
    const double keys = (all_keys - hidden) / sentences;
    return 2 * keys * static_cast<double>(q.cells() + node.shape().cells());
  }

  // Where a sentence ends is not known when the plan is made.
  RowRule Rows(const Node& node, Side side) const override {
    if (side == Side::kCols || node.inputs().size() > 3) return {};
    return {.form = Form::kByRows, .cut = RowRule::First(1)};
  }
  Attributes Shifted(const Node& node, int64_t skipped) const override {
    auto attrs = node.attrs<AttentionAttrs>();
    attrs.first_query += static_cast<int32_t>(skipped);
    return Attributes(attrs);
  }
  std::optional<StackRule> Stacking(const Node& node, int) const override {
    if (node.inputs().size() == 3) return std::nullopt;
    return StackRule{.rows = {.cut = RowRule::First(3)}, .offsets = 3};
  }
  bool ReadsColumnSlices(const Node&, size_t input) const override { return input < 3; }

  std::unique_ptr<Kernel> MakeKernel(const Node&, const KernelSpec& spec,
                                     const Backend& backend) const override {
    return backend.modules != nullptr ? MakeCudaAttention(spec, *backend.modules)
                                      : MakeCpuAttention(spec);
  }
};

constexpr AttentionOp kAttention;

}  // namespace

Matrix Attention(const Matrix& q, const Matrix& k, const Matrix& v,
                 const AttentionOptions& options) {
  const int64_t asked_key_heads = options.key_heads.value_or(options.heads);
  const int64_t heads = std::clamp<int64_t>(options.heads, 1, kLongestAttentionSide);
  const int64_t key_heads = std::clamp<int64_t>(asked_key_heads, 1, heads);
  const int64_t head_size = q.cols() / heads;
  const double scale = options.scale.value_or(1 / std::sqrt(std::max<int64_t>(head_size, 1)));
  const AttentionAttrs attrs = {.scale_bits = std::bit_cast<int64_t>(scale),
                                .heads = static_cast<int32_t>(heads),
                                .key_heads = static_cast<int32_t>(key_heads),
                                .extra_keys = static_cast<int32_t>(k.rows() - q.rows()),
                                .is_causal = options.causal ? 1 : 0};
  Nodes inputs = {NodeOf(q), NodeOf(k), NodeOf(v)};
  if (options.offsets.has_value()) inputs.push_back(NodeOf(*options.offsets));
  Application application({kAttention, attrs}, std::move(inputs));
  application
      .Require(std::max({q.rows(), q.cols(), k.rows(), v.cols()}) <= kLongestAttentionSide,
               "no side may be longer than 2^30")
      .Require(heads == options.heads && q.cols() % heads == 0,
               "heads must be positive, and divide the columns of q")
      .Require(key_heads == asked_key_heads && heads % key_heads == 0,
               "key_heads must be positive, and divide heads")
      .Require(k.cols() == key_heads * head_size,
               "the heads of k must be as wide as those of q; if it has fewer, set key_heads")
      .Require(v.cols() % key_heads == 0, "the heads of k must divide the columns of v")
      .Require(k.rows() == v.rows(), "k and v must have the same rows")
      .Require(!options.causal || k.rows() >= q.rows(),
               "a causal mask needs at least as many keys as queries")
      .Require(std::isfinite(scale), "the scale must be finite");
  if (options.offsets.has_value()) {
    RequireOffsets(application, *options.offsets)
        .Require(k.rows() == q.rows(), "with offsets, q and k must have the same rows");
  }
  return application.Build(
      {q.rows(), application.ok() ? v.cols() / key_heads * heads : 0, q.dtype()});
}

}  // namespace weir
