// A kernel that is just a function.

#ifndef WEIR_KERNELS_FUNCTION_KERNEL_H_
#define WEIR_KERNELS_FUNCTION_KERNEL_H_

#include <memory>
#include <string>
#include <utility>

#include "kernels/kernel.h"

namespace weir {

// For an operator with no verdict and no workspace that it must have.
class FunctionKernel final : public Kernel {
 public:
  using Function = absl::Status (*)(const Operator&, const StreamContext&, const KernelArgs&);

  FunctionKernel(const Operator& op, Function function, size_t optional_workspace = 0,
                 Recording recording = Recording::kPlain)
      : Kernel({.name = std::string(Name(op)),
                .optional_workspace = optional_workspace,
                .recording = recording}),
        op_(op),
        function_(function) {}

  absl::Status Run(const StreamContext& context, const KernelArgs& args) const override {
    return function_(op_, context, args);
  }

 private:
  const Operator op_;
  const Function function_;
};

}  // namespace weir

#endif  // WEIR_KERNELS_FUNCTION_KERNEL_H_
