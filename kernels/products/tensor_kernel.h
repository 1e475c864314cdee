// A product on the tensor cores, by one of Weir's own kernels.

#ifndef WEIR_KERNELS_PRODUCTS_TENSOR_KERNEL_H_
#define WEIR_KERNELS_PRODUCTS_TENSOR_KERNEL_H_

#include <array>
#include <string>
#include "kernels/fused/program.h"
#include "kernels/products/arguments.h"
#include "kernels/products/spec.h"
#include "kernels/products/tiling.h"
#include "kernels/specialized/specialized_kernel.h"

namespace weir {

// Whether it can read the operands where they lie.
bool ReadsAnyLayout(const ProductSpec& product, const ProductTiling& tiling);
// For padded copies of operands, and the parts of a split sum.
size_t SpareBytes(const ProductSpec& product, const ProductTiling& tiling);

class TensorProduct final : public SpecializedKernel {
 public:
  // `epilogue` may be null. If not, it FollowsProduct(), and its other inputs follow the operands.
  TensorProduct(std::string name, const ProductSpec& product, const ProductTiling& tiling,
                const Program* epilogue, ModuleCache& modules);

  absl::StatusOr<size_t> WorkspaceBytes(const StreamContext&) const override {
    return SpareBytes(product_, tiling_);
  }
  absl::Status Run(const StreamContext& context, const KernelArgs& args) const override {
    return RunWith(context, args, args.outputs[0].data, {});
  }
  // For any goal. It takes no outputs from `args`.
  absl::Status RunWith(const StreamContext& context, const KernelArgs& args, void* result,
                       const SelectionArguments& selection) const;

 private:
  absl::Status SetFactor(const StreamContext& context, int operand, void* cells, void* spare,
                         ProductArguments& arguments) const;
  int64_t Blocks(const StreamContext& context) const;

  const ProductSpec product_;
  const ProductTiling tiling_;
  const int scalar_count_;
};

}  // namespace weir

#endif  // WEIR_KERNELS_PRODUCTS_TENSOR_KERNEL_H_
