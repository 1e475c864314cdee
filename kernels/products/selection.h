// The largest cells of each row or column of a product, without storing the product.
//
// One scan keeps the best score in each *group* of adjacent cells. The k best cells lie in the k
// best groups, which are multiplied again, with the same bits, and sorted.

#ifndef WEIR_KERNELS_PRODUCTS_SELECTION_H_
#define WEIR_KERNELS_PRODUCTS_SELECTION_H_

#include <memory>
#include <string>
#include "kernels/fused/program.h"
#include "kernels/products/spec.h"
#include "kernels/products/tiling.h"

namespace weir {

// TopK of a product, or of its epilogue's result.
struct Selection {
  Shape scores;
  bool is_of_columns = false;  // Otherwise of each row.
  int64_t kept = 0;
};

// Whether that is possible, and faster than storing the scores. `epilogue` may be null.
bool IsWorthFusing(const Selection& selection, const Program* epilogue, DType operands,
                   int64_t terms);

// Only if it is, and if the product would have a tiling that is not split, and no workspace. Its
// outputs are TopK's.
std::unique_ptr<Kernel> MakeSelectingProduct(std::string name, const ProductSpec& product,
                                             const Program* epilogue, const Selection& selection,
                                             const ProductCard& card, ModuleCache& modules);

}  // namespace weir

#endif  // WEIR_KERNELS_PRODUCTS_SELECTION_H_
