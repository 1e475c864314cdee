// Writes a product on tensor cores, and the cell-wise work after it, as CUDA C++.

#ifndef WEIR_KERNELS_PRODUCTS_SOURCE_H_
#define WEIR_KERNELS_PRODUCTS_SOURCE_H_

#include "kernels/fused/program.h"
#include "kernels/products/spec.h"
#include "kernels/products/tiling.h"
#include "kernels/specialized/specialized_kernel.h"

namespace weir {

// Whether the values that a program stores, or reduces, can be computed from each cell of a product
// as it leaves the tensor cores. Its input 0 is the product.
bool FollowsProduct(const Program& program);
// Whether it does, and only stores one value, from few enough inputs to keep the product's speed.
bool CanBeEpilogue(const Program& program);

// The lines of an operand that the copy engine loads at once, in a tiling of kCopiedTiles.
int BoxLines(const ProductSpec& product, const ProductTiling& tiling, int operand);

// `epilogue` may be null.
Specialization SpecializeProduct(const ProductSpec& product, const ProductTiling& tiling,
                                 const Program* epilogue);

// The cells that a thread of either kernel finishes at once.
int PackOf(const ProductSpec& product, const ProductTiling& tiling);

}  // namespace weir

#endif  // WEIR_KERNELS_PRODUCTS_SOURCE_H_
