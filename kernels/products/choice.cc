#include "kernels/products/choice.h"

#include "kernels/compiler/module_cache.h"
#include "kernels/dense/matmul.h"
#include "kernels/products/tensor_kernel.h"

namespace weir {
namespace {

// The product's own, if one kernel of Weir's can take the step.
std::optional<ProductTiling> WholeTiling(const ProductStep& step, const ProductCard& card) {
  const ProductSpec product = ProductSpec::Of(step.spec);
  const std::optional<ProductTiling> tiling = ChooseTiling(product, card);
  if (!tiling.has_value() || !ReadsAnyLayout(product, *tiling)) return std::nullopt;
  // Room was planned for one slab's workspace.
  if (step.selection.has_value() ? tiling->is_split()
                                 : step.has_slabs && SpareBytes(product, *tiling) > 0)
    return std::nullopt;
  if (step.has_slabs &&
      (product.attrs.is_flipped[0] ||
       !SuitsTensorCores(product.attrs, product.operand_type, {1, product.cols}, product.terms)))
    return std::nullopt;
  return tiling;
}

}  // namespace

ProductCard CardOf(const ModuleCache* modules, size_t most_workspace) {
  if (modules == nullptr) return {};
  return {modules->capability(), modules->multiprocessors(), most_workspace};
}

std::unique_ptr<Kernel> MakeProduct(const KernelSpec& spec, const Backend& backend) {
  const ProductSpec product = ProductSpec::Of(spec);
  const std::optional<ProductTiling> tiling =
      ChooseTiling(product, CardOf(backend.modules, spec.slab_bytes));
  if (!tiling.has_value()) return MakeMatMul(spec, backend.device);
  return std::make_unique<TensorProduct>(std::string(spec.name), product, *tiling, nullptr,
                                         *backend.modules);
}

bool HasWholeProduct(const ProductStep& step, const ProductCard& card) {
  return WholeTiling(step, card).has_value();
}

std::unique_ptr<Kernel> MakeWholeProduct(const ProductStep& step, const Backend& backend) {
  const ProductCard card = CardOf(backend.modules, step.spec.slab_bytes);
  const std::optional<ProductTiling> tiling = WholeTiling(step, card);
  if (!tiling.has_value()) return nullptr;
  const ProductSpec product = ProductSpec::Of(step.spec);
  if (step.selection.has_value()) {
    return MakeSelectingProduct(step.name, Search(product, step.epilogue, *step.selection), card,
                                *backend.modules);
  }
  return std::make_unique<TensorProduct>(step.name, product, *tiling, step.epilogue,
                                         *backend.modules);
}

}  // namespace weir
