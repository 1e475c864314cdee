#include "lineage/op_def.h"

#include <algorithm>
#include <utility>
#include "lineage/node.h"
#include "lineage/tuning.h"

namespace weir {

std::string OpDef::Title(const Node& node) const { return std::string(Name(node.op())); }

std::optional<double> OpDef::Flops(const Node& node) const {
  return traits_.runs_user_code || node.shape().is_sparse() ? std::optional(0.0) : std::nullopt;
}

Matrix OpDef::Piece(const Node& node, const Cut& cut) const {
  const RowRule rule = Rows(node, cut.side);
  Nodes inputs = node.inputs();
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (rule.Cuts(i)) inputs[i] = NodeOf(cut.rows_of(inputs[i], cut.range));
  }
  Node::Description piece =
      node.On({*this, Shifted(node, cut.range.begin), cut.method}, std::move(inputs));
  if (rule.form == Form::kByRows) {
    if (piece.results.empty()) piece.shape = WithLength(piece.shape, cut.side, Length(cut.range));
    for (Shape& result : piece.results) result = WithLength(result, cut.side, Length(cut.range));
  }
  return MatrixOf(std::move(piece));
}

// A step on sparse values gets a new kernel for each request.
void OpDef::Sign(const Node& node, AddWords add) const {
  add(node.op().attributes.words());
  const auto is_sparse = [](const NodePtr& input) { return input->shape().is_sparse(); };
  if (node.payload_key().has_value() && std::ranges::none_of(node.inputs(), is_sparse))
    add(node.payload_key()->words);
}

Attributes OpDef::Shifted(const Node& node, int64_t /*skipped*/) const {
  return node.op().attributes;
}

std::optional<StackRule> OpDef::Stacking(const Node& node, int /*capability*/) const {
  const RowRule rule = Rows(node, Side::kRows);
  if (rule.form != Form::kByRows || !rule.is_aligned || rule.needs_slabs ||
      Shifted(node, 1) != node.op().attributes)
    return std::nullopt;
  return StackRule{rule};
}

// The inputs that go by rows must have parts on one side, or be cut for nothing. The exception is
// a cell-wise operator's smaller operands, which are cheap to copy.
Parts OpDef::PartsOf(const Node& node) const {
  const Nodes& inputs = node.inputs();
  if (std::ranges::none_of(inputs, [](const NodePtr& input) { return input->parts().depth > 0; }))
    return {};
  const Role role = FusionRole(node);
  const auto counts = [&](const NodePtr& input) {
    return role != Role::kCell || input->shape().cells() == node.shape().cells();
  };
  const Node* lead = nullptr;
  for (const NodePtr& input : inputs) {
    if (counts(input) && input->parts().depth > (lead != nullptr ? lead->parts().depth : 0))
      lead = input.get();
  }
  if (lead == nullptr) return {};
  const Parts parts = lead->parts();
  const RowRule rule = Rows(node, parts.side);
  // Any other operator pays a launch for each part, and has nothing to fuse with.
  const bool pays = role != Role::kNone || traits_.kind == Op::kMatMul ||
                    lead->shape().bytes() / parts.count >= kLargePartBytes;
  if (rule.form != Form::kByRows || !rule.is_aligned || !pays) return {};
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Node& input = *inputs[i];
    const bool fits = input.parts() ? rule.Cuts(i) && input.parts().side == parts.side
                                    : !rule.Cuts(i) || IsSource(input) ||
                                          (input.is_leaf() &&
                                           (parts.side == Side::kRows || input.shape().rows == 1));
    if (counts(inputs[i]) && !fits) return {};
  }
  return Above(parts);
}

std::unique_ptr<Kernel> SteplessOp::MakeKernel(const Node&, const KernelSpec&,
                                               const Backend&) const {
  __builtin_unreachable();
}

Parts Above(Parts parts) { return parts && ++parts.depth <= kDeepestParts ? parts : Parts(); }

std::string_view AxisText(Axis axis) {
  return axis == Axis::kAll ? "" : axis == Axis::kEachRow ? " each row" : " each column";
}

}  // namespace weir
