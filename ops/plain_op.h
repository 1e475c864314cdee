// The usual kind of operator: one whose kernel needs nothing of the node but its KernelSpec.

#ifndef WEIR_OPS_PLAIN_OP_H_
#define WEIR_OPS_PLAIN_OP_H_

#include <memory>
#include "kernels/function_kernel.h"
#include "lineage/op_def.h"

namespace weir {

class PlainOp : public OpDef {
 public:
  using Factory = std::unique_ptr<Kernel> (*)(const KernelSpec&, DeviceKind);

  constexpr PlainOp(const OpTraits& traits, Factory factory) : OpDef(traits), factory_(factory) {}

  std::unique_ptr<Kernel> MakeKernel(const Node&, const KernelSpec& spec,
                                     const Backend& backend) const final {
    return factory_(spec, backend.device);
  }

 private:
  Factory factory_;
};

// A Factory from one that takes other arguments than a device, or from a function for KernelOf().
template <auto kFunction, auto... kArguments>
std::unique_ptr<Kernel> From(const KernelSpec& spec, DeviceKind /*device*/) {
  if constexpr (requires { kFunction(spec, kArguments...); }) {
    return kFunction(spec, kArguments...);
  } else {
    return KernelOf(spec, kFunction);
  }
}

}  // namespace weir

#endif  // WEIR_OPS_PLAIN_OP_H_
