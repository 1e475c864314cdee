// Writes a product on tensor cores, and the cell-wise work after it, as CUDA C++.

#ifndef WEIR_KERNELS_PRODUCTS_SOURCE_H_
#define WEIR_KERNELS_PRODUCTS_SOURCE_H_

#include <string>
#include "kernels/fused/program.h"
#include "kernels/products/spec.h"
#include "kernels/products/tiling.h"

namespace weir {

// Whether a program can run on each cell of a product as it leaves the tensor cores. Its input 0 is
// the product.
bool CanBeEpilogue(const Program& program);

// The lines of an operand that the copy engine loads at once, in a tiling of kCopiedTiles.
int BoxLines(const ProductSpec& product, const ProductTiling& tiling, int operand);

// What is particular to one kernel, which is short and serves as its signature. `epilogue` may be
// null.
struct ProductSource {
  ProductSource(const ProductSpec& product, const ProductTiling& tiling, const Program* epilogue);

  std::string Signature() const { return constants + epilogue; }
  // Defines weir_main and, if the tiling is split, weir_join.
  std::string Whole() const;

  ProductSpec product;
  ProductTiling tiling;
  std::string constants, epilogue;
};

// The cells that a thread of either kernel finishes at once.
int PackOf(const ProductSpec& product, const ProductTiling& tiling);

}  // namespace weir

#endif  // WEIR_KERNELS_PRODUCTS_SOURCE_H_
