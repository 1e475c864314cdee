// The largest cells of each row or column of a product, without storing the product.
//
// One scan keeps the best score in each *group* of adjacent cells. The k best cells lie in the k
// best groups, which are multiplied again, with the same bits, and sorted. For the one largest or
// least cell, the scan is enough. With a filter, both take only the columns of a list.

#ifndef WEIR_KERNELS_PRODUCTS_SELECTION_H_
#define WEIR_KERNELS_PRODUCTS_SELECTION_H_

#include <memory>
#include <optional>
#include <string>
#include "kernels/fused/program.h"
#include "kernels/products/spec.h"
#include "kernels/products/tiling.h"

namespace weir {

// Of a product, or of its epilogue's result.
struct Selection {
  enum class Kind : uint8_t {
    kTopK,
    kLargest,  // Max, ArgMax or both, which are the epilogue's stores.
    kLeast,
  };

  bool operator==(const Selection&) const = default;

  Shape scores;
  bool is_of_columns = false;  // Otherwise of each row.
  int64_t kept = 1;
  Kind kind = Kind::kTopK;
};

// How Weir's own kernels would make a selection.
struct Search {
  enum class Way : uint8_t {
    kLeaders,  // For the one largest or least.
    kRescanGroups,
    kRescanAll,   // Where the chosen groups of all rows together come to more.
    kKeepGroups,  // All are chosen, so one scan stores the scores: where they are few.
  };

  // `epilogue` may be null.
  Search(const ProductSpec& product, const Program* epilogue, const Selection& selection);

  // Whether it is possible, and better than the steps apart.
  bool IsWorthFusing() const;
  size_t MostWorkspaceBytes() const;

  // These two are turned so that the selection is from rows.
  ProductSpec product;
  std::optional<Program> epilogue;
  Selection selection;
  int gates = 0;  // Of its filter, if the columns that pass are listed.
  int64_t groups;
  Way way;
};

// Only if it is worth fusing, and the product would have a tiling that is not split. Its outputs
// are TopK's, or the epilogue's.
std::unique_ptr<Kernel> MakeSelectingProduct(std::string name, Search search,
                                             const ProductCard& card, ModuleCache& modules);

}  // namespace weir

#endif  // WEIR_KERNELS_PRODUCTS_SELECTION_H_
