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

std::unique_ptr<Kernel> OnTensorCores(const KernelSpec& spec, const Program* epilogue,
                                      const Backend& backend) {
  if (backend.modules == nullptr) return nullptr;
  const ProductSpec product = ProductSpec::Of(spec);
  const std::optional<ProductTiling> tiling = ChooseTiling(
      product,
      {backend.modules->capability(), backend.modules->multiprocessors(), spec.slab_bytes});
  if (!tiling.has_value()) return nullptr;
  return MakeTensorProduct(epilogue != nullptr ? epilogue->name : std::string(spec.name), product,
                           *tiling, epilogue, *backend.modules);
}

class ProductThen final : public Kernel {
 public:
  ProductThen(std::unique_ptr<Kernel> product, const Shape& shape, std::unique_ptr<Kernel> epilogue)
      : Kernel({.name = epilogue->traits().name,
                .recording = std::max(product->traits().recording, epilogue->traits().recording)}),
        kernels_{std::move(product), std::move(epilogue)},
        shape_(shape) {}

  std::optional<Future<void>> Prepare() override { return PrepareAll(kernels_); }

  // An epilogue reduces nothing, and so needs none of its own.
  absl::StatusOr<size_t> WorkspaceBytes(const StreamContext& context) const override {
    WEIR_ASSIGN_OR_RETURN(const size_t bytes, kernels_[0]->WorkspaceBytes(context));
    return ResultBytes() + bytes;
  }

  absl::Status Run(const StreamContext& context, const KernelArgs& args) const override {
    absl::InlinedVector<View, 5> inputs = {{shape_, args.workspace}};
    WEIR_RETURN_IF_ERROR(kernels_[0]->Run(
        context, {args.inputs.first(2), inputs, static_cast<char*>(args.workspace) + ResultBytes(),
                  args.workspace_bytes - ResultBytes()}));
    inputs.insert(inputs.end(), args.inputs.begin() + 2, args.inputs.end());
    return kernels_[1]->Run(context,
                            {.inputs = inputs, .outputs = args.outputs, .scalars = args.scalars});
  }

 private:
  size_t ResultBytes() const { return RoundUp(shape_.bytes(), kBlockAlignment); }

  const std::array<std::unique_ptr<Kernel>, 2> kernels_;
  const Shape shape_;
};

}  // namespace

std::unique_ptr<Kernel> MakeProduct(const KernelSpec& spec, const Backend& backend) {
  std::unique_ptr<Kernel> own = OnTensorCores(spec, nullptr, backend);
  return own != nullptr ? std::move(own) : MakeMatMul(spec, backend.device);
}

std::unique_ptr<Kernel> MakeFusedProduct(const KernelSpec& spec, const Program& epilogue,
                                         const Backend& backend) {
  std::unique_ptr<Kernel> own = OnTensorCores(spec, &epilogue, backend);
  return own != nullptr && own->traits().reads_any_layout ? std::move(own) : nullptr;
}

std::unique_ptr<Kernel> MakeProductThen(std::unique_ptr<Kernel> product, const Shape& shape,
                                        std::unique_ptr<Kernel> epilogue) {
  return std::make_unique<ProductThen>(std::move(product), shape, std::move(epilogue));
}

}  // namespace weir
