// Which kernel computes a dense product.

#ifndef WEIR_KERNELS_PRODUCTS_CHOICE_H_
#define WEIR_KERNELS_PRODUCTS_CHOICE_H_

#include <memory>
#include "kernels/fused/program.h"
#include "kernels/kernel.h"

namespace weir {

// Weir's own on the tensor cores, or else a library's.
std::unique_ptr<Kernel> MakeProduct(const KernelSpec& spec, const Backend& backend);

// The product and a program that CanBeEpilogue(), as one launch. The program's other inputs follow
// the operands, and count for `spec.is_aligned`. Null if this device or this product has no such
// kernel.
std::unique_ptr<Kernel> MakeFusedProduct(const KernelSpec& spec, const Program& epilogue,
                                         const Backend& backend);

// The same in two: `product` leaves its result, of this shape, in the workspace for `epilogue`.
std::unique_ptr<Kernel> MakeProductThen(std::unique_ptr<Kernel> product, const Shape& shape,
                                        std::unique_ptr<Kernel> epilogue);

}  // namespace weir

#endif  // WEIR_KERNELS_PRODUCTS_CHOICE_H_
