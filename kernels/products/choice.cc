#include "kernels/products/choice.h"

#include <algorithm>
#include <utility>
#include "base/host_memory.h"
#include "base/shape.h"
#include "base/status.h"
#include "kernels/compiler/module_cache.h"
#include "kernels/dense/matmul.h"
#include "kernels/products/tensor_kernel.h"
#include "kernels/slabs.h"

namespace weir {
namespace {

ProductCard CardOf(const KernelSpec& spec, const Backend& backend) {
  if (backend.modules == nullptr) return {};
  return {backend.modules->capability(), backend.modules->multiprocessors(), spec.slab_bytes};
}

class Chain final : public Kernel {
 public:
  Chain(std::string name, std::unique_ptr<Kernel> first, size_t inputs, const Shape& between,
        std::unique_ptr<Kernel> second)
      : Kernel({.name = std::move(name),
                .recording = std::max(first->traits().recording, second->traits().recording)}),
        kernels_{std::move(first), std::move(second)},
        inputs_(inputs),
        between_(between) {}

  std::optional<Future<void>> Prepare() override { return PrepareAll(kernels_); }

  absl::StatusOr<size_t> WorkspaceBytes(const StreamContext& context) const override {
    WEIR_ASSIGN_OR_RETURN(const size_t first, kernels_[0]->WorkspaceBytes(context));
    WEIR_ASSIGN_OR_RETURN(const size_t second, kernels_[1]->WorkspaceBytes(context));
    return BetweenBytes() + std::max(first, second);
  }

  // A library's bits may depend on its workspace, so it gets no more than it would alone.
  absl::Status Run(const StreamContext& context, const KernelArgs& args) const override {
    absl::InlinedVector<View, 5> inputs = {{between_, args.workspace}};
    WEIR_ASSIGN_OR_RETURN(const size_t first_bytes, kernels_[0]->WorkspaceBytes(context));
    char* const rest = static_cast<char*>(args.workspace) + BetweenBytes();
    WEIR_RETURN_IF_ERROR(kernels_[0]->Run(
        context, {args.inputs.first(inputs_), inputs, rest, first_bytes, nullptr, args.scalars}));
    inputs.insert(inputs.end(), args.inputs.begin() + inputs_, args.inputs.end());
    return kernels_[1]->Run(
        context,
        {inputs, args.outputs, rest, args.workspace_bytes - BetweenBytes(), nullptr, args.scalars});
  }

 private:
  size_t BetweenBytes() const { return RoundUp(between_.bytes(), kBlockAlignment); }

  const std::array<std::unique_ptr<Kernel>, 2> kernels_;
  const size_t inputs_;
  const Shape between_;
};

}  // namespace

std::unique_ptr<Kernel> MakeProduct(const KernelSpec& spec, const Backend& backend) {
  const ProductSpec product = ProductSpec::Of(spec);
  const std::optional<ProductTiling> tiling = ChooseTiling(product, CardOf(spec, backend));
  if (!tiling.has_value()) return MakeMatMul(spec, backend.device);
  return MakeTensorProduct(std::string(spec.name), product, *tiling, nullptr, *backend.modules);
}

std::unique_ptr<Kernel> MakeWholeProduct(const ProductStep& step, const Backend& backend) {
  const ProductSpec product = ProductSpec::Of(step.spec);
  const ProductCard card = CardOf(step.spec, backend);
  const std::optional<ProductTiling> tiling = ChooseTiling(product, card);
  if (!tiling.has_value()) return nullptr;
  std::unique_ptr<Kernel> kernel =
      MakeTensorProduct(step.name, product, *tiling, step.epilogue, *backend.modules);
  if (!kernel->traits().reads_any_layout) return nullptr;
  // Room was planned for one slab's workspace.
  if ((step.has_slabs || step.selection.has_value()) && *kernel->WorkspaceBytes({}) > 0)
    return nullptr;
  if (step.has_slabs &&
      (product.attrs.is_flipped[0] ||
       !SuitsTensorCores(product.attrs, product.operand_type, {1, product.cols}, product.terms)))
    return nullptr;
  if (!step.selection.has_value()) return kernel;
  return MakeSelectingProduct(step.name, product, step.epilogue, *step.selection, card,
                              *backend.modules);
}

std::unique_ptr<Kernel> MakeChain(std::string name, std::unique_ptr<Kernel> first, size_t inputs,
                                  const Shape& between, std::unique_ptr<Kernel> second) {
  return std::make_unique<Chain>(std::move(name), std::move(first), inputs, between,
                                 std::move(second));
}

}  // namespace weir
