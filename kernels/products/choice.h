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

// Otherwise they are chained. `first` takes that many inputs, and leaves its result in the
// workspace. `second` takes that and the other inputs.
std::unique_ptr<Kernel> MakeChain(std::string name, std::unique_ptr<Kernel> first, size_t inputs,
                                  const Shape& between, std::unique_ptr<Kernel> second);

}  // namespace weir

#endif  // WEIR_KERNELS_PRODUCTS_CHOICE_H_
