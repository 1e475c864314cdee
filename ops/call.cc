#include "ops/call.h"

#include "absl/strings/str_cat.h"
#include "kernels/dense/move.h"
#include "kernels/function_kernel.h"
#include "kernels/sparse/structure.h"
#include "lineage/node.h"

namespace weir {
namespace {

class CallOp final : public OpDef {
 public:
  constexpr CallOp() : OpDef({.name = "Call", .kind = Op::kCall}) {}

  std::string Title(const Node& node) const override {
    return *static_cast<const std::string*>(node.payload().get());
  }
  std::string Describe(const Node& node) const override {
    return absl::StrCat(" result ", node.attrs<CallAttrs>().index);
  }
  std::optional<double> Flops(const Node&) const override { return 0; }
  void Sign(const Node&, AddWords) const override {}
  std::unique_ptr<Kernel> MakeKernel(const Node&, const KernelSpec& spec,
                                     const Backend&) const override {
    return spec.outputs[0].is_sparse() ? MakeSparseRows(spec, SparseRowsKind::kCopy)
                                       : KernelOf(spec, RunReshape);
  }
};

constexpr CallOp kCall;

}  // namespace

constinit const OpDef& kCallOp = kCall;

}  // namespace weir
