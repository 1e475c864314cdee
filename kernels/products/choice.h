// Which kernel computes a dense product.

#ifndef WEIR_KERNELS_PRODUCTS_CHOICE_H_
#define WEIR_KERNELS_PRODUCTS_CHOICE_H_

#include <memory>
#include <optional>
#include <string>
#include "kernels/fused/program.h"
#include "kernels/kernel.h"
#include "kernels/products/selection.h"

namespace weir {

// `modules` is null on the CPU.
ProductCard CardOf(const ModuleCache* modules, size_t most_workspace = 0);

// Weir's own on the tensor cores, or else a library's.
std::unique_ptr<Kernel> MakeProduct(const KernelSpec& spec, const Backend& backend);

// A whole product, and what its step does after it.
struct ProductStep {
  std::string name;
  KernelSpec spec;  // The epilogue's other inputs follow the operands, and count for `is_aligned`.
  bool has_slabs = false;  // A library would be given them one at a time.
  const Program* epilogue = nullptr;
  std::optional<Selection> selection;
};

// One that stores nothing on the way, and has the bits of the steps apart. Null if this device, or
// this product, has none.
std::unique_ptr<Kernel> MakeWholeProduct(const ProductStep& step, const Backend& backend);
bool HasWholeProduct(const ProductStep& step, const ProductCard& card);

}  // namespace weir

#endif  // WEIR_KERNELS_PRODUCTS_CHOICE_H_
