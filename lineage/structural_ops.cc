// The operators that hold a graph together, and compute nothing.

#include "lineage/op_def.h"

#include "absl/strings/str_cat.h"
#include "lineage/node.h"

namespace weir {
namespace {

class Input final : public SteplessOp {
 public:
  constexpr Input() : SteplessOp({.name = "Input", .kind = Op::kInput}) {}

  std::string Describe(const Node& node) const override {
    return node.is_unique() ? "" : " keyed by content";
  }
  // The planner cuts it, on a grid that depends on the budget.
  RowRule Rows(const Node&, Side) const override { return {.form = Form::kByRows}; }
};

class Output final : public SteplessOp {
 public:
  constexpr Output() : SteplessOp({.name = "Output", .kind = Op::kOutput}) {}

  std::string Title(const Node& node) const override { return node.inputs()[0]->name(); }
  std::string Describe(const Node& node) const override {
    return absl::StrCat(" result ", node.attrs<OutputAttrs>().index);
  }
  Matrix Piece(const Node& node, const Cut& cut) const override {
    const Node& step = *node.inputs()[0];
    return OutputOf(NodeOf(step.def().Piece(step, cut)), node.attrs<OutputAttrs>().index);
  }
};

constexpr Input kInput;
constexpr SteplessOp kHeld({.name = "Held", .kind = Op::kHeld});
constexpr SteplessOp kStandIn({.name = "StandIn", .kind = Op::kStandIn});
constexpr Output kOutput;

}  // namespace

constinit const OpDef& kInputOp = kInput;
constinit const OpDef& kHeldOp = kHeld;
constinit const OpDef& kStandInOp = kStandIn;
constinit const OpDef& kOutputOp = kOutput;

}  // namespace weir
