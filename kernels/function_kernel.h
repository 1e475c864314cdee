// A kernel that is just a function, for an operator with no verdict and no workspace that it must
// have.

#ifndef WEIR_KERNELS_FUNCTION_KERNEL_H_
#define WEIR_KERNELS_FUNCTION_KERNEL_H_

#include <memory>
#include <utility>
#include "kernels/kernel.h"

namespace weir {

template <typename Function>
class FunctionKernel final : public Kernel {
 public:
  FunctionKernel(KernelTraits traits, Function function)
      : Kernel(std::move(traits)), function_(std::move(function)) {}

  absl::Status Run(const StreamContext& context, const KernelArgs& args) const override {
    return function_(context, args);
  }

 private:
  const Function function_;
};

template <typename Function>
std::unique_ptr<Kernel> KernelOf(const KernelSpec& spec, Function run, KernelTraits traits = {}) {
  traits.name = spec.name;
  return std::make_unique<FunctionKernel<Function>>(std::move(traits), std::move(run));
}

// The same for a function that takes the operator's attributes first.
template <typename Attrs>
std::unique_ptr<Kernel> KernelOf(const KernelSpec& spec,
                                 absl::Status (*run)(Attrs, const StreamContext&,
                                                     const KernelArgs&),
                                 KernelTraits traits = {}) {
  const auto bound = [run, attrs = spec.attrs<Attrs>()](const StreamContext& context,
                                                        const KernelArgs& args) {
    return run(attrs, context, args);
  };
  return KernelOf(spec, bound, std::move(traits));
}

}  // namespace weir

#endif  // WEIR_KERNELS_FUNCTION_KERNEL_H_
