// A product on the tensor cores, by one of Weir's own kernels.

#ifndef WEIR_KERNELS_PRODUCTS_TENSOR_KERNEL_H_
#define WEIR_KERNELS_PRODUCTS_TENSOR_KERNEL_H_

#include <memory>
#include <string>
#include "kernels/fused/program.h"
#include "kernels/products/spec.h"
#include "kernels/products/tiling.h"

namespace weir {

// `epilogue` may be null. If not, it CanBeEpilogue(), and its other inputs follow the operands.
std::unique_ptr<Kernel> MakeTensorProduct(std::string name, const ProductSpec& product,
                                          const ProductTiling& tiling, const Program* epilogue,
                                          ModuleCache& modules);

}  // namespace weir

#endif  // WEIR_KERNELS_PRODUCTS_TENSOR_KERNEL_H_
