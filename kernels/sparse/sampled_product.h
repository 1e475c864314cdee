// A whole dense product, with the bits that it has when it is evaluated at a sparse matrix's
// entries.

#ifndef WEIR_KERNELS_SPARSE_SAMPLED_PRODUCT_H_
#define WEIR_KERNELS_SPARSE_SAMPLED_PRODUCT_H_

#include <memory>

#include "kernels/kernel.h"

namespace weir {

// For a kMatMul, on either device. Each cell is what Fetch::Kind::kDot gives for it there. The
// order of addition depends only on the inner size and the type, so any part of the product may be
// computed by itself. It needs no workspace and no alignment, and never uses TF32.
std::unique_ptr<Kernel> MakeSampledOrderProduct(const KernelSpec& spec);

}  // namespace weir

#endif  // WEIR_KERNELS_SPARSE_SAMPLED_PRODUCT_H_
