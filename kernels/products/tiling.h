// Which products Weir's own kernels put on the tensor cores, and how they share out the work.

#ifndef WEIR_KERNELS_PRODUCTS_TILING_H_
#define WEIR_KERNELS_PRODUCTS_TILING_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include "kernels/products/spec.h"

namespace weir {

// Of all this, only `layer_terms` bears on a result's bits.
struct ProductTiling {
  // Each is the kernel in the .cuh file of its name.
  enum class Kind : uint8_t { kCopiedTiles, kSplitTiles, kSplitSlabs, kListing };

  // See selection.h for all but the first.
  enum class Goal : uint8_t {
    kAllCells,
    kList,          // No product: only the columns that pass the epilogue's filter.
    kBestOfGroups,  // The largest of each GroupCells() of a row, stored group by group.
    kChosenGroups,  // The cells of `chosen` groups of each row, with a tile for each.
    kMarkedGroups,  // The same from a whole scan.
    kLargest,       // The one largest cell of each row, and its position.
    kLeast,
  };

  bool finds_extremes() const { return goal == Goal::kLargest || goal == Goal::kLeast; }
  bool has_join() const { return is_split() || finds_extremes() || goal == Goal::kList; }
  bool is_split() const { return layer_terms > 0; }
  int64_t Layers(const ProductSpec& product) const;
  // The number of tiles, over all layers. Those of a cluster count even if they are past the edge.
  int64_t Tiles(const ProductSpec& product) const;
  int Threads() const;
  size_t SharedBytes() const;

  Kind kind = Kind::kCopiedTiles;
  int rows = 0, cols = 0;
  int depth = 0;             // The buffers in shared memory or, for kSplitSlabs, the warps.
  int cluster = 1;           // Blocks.
  int64_t layer_terms = 0;   // If not 0, so many terms are added apart, and those sums in order.
  bool takes_turns = false;  // Its two multiplying warpgroups do.
  Goal goal = Goal::kAllCells;
  int64_t chosen = 0;
  bool is_listed = false;  // It takes only the columns of a ColumnList.
};

inline bool HasTensorKernels(int capability) { return capability == 90; }
// Unless the first operand is flipped, a sum of no more terms is never split, whatever the shapes.
inline constexpr int64_t kNeverSplitTerms = 2048;

// Whether a card that has Weir's kernels would use them for a product, or for each of a batch.
bool SuitsTensorCores(MatMulAttrs attrs, DType operands, const Shape& result, int64_t terms);

// What a tiling is chosen for.
struct ProductCard {
  bool operator==(const ProductCard&) const = default;

  int capability = 0;
  int multiprocessors = 0;
  size_t most_workspace = 0;  // For the parts of a sum over stored rows.
};

// Nothing where a library is faster, or the card lacks the instructions. Unless the first operand
// is flipped, a row's bits do not depend on the number of rows.
std::optional<ProductTiling> ChooseTiling(const ProductSpec& product, const ProductCard& card);

// For a product whose own tiling is not split, or its mirror image. See selection.h.
inline int GroupCells(DType operands) { return operands == DType::kFloat ? 16 : 32; }
ProductTiling TilingForScan(const ProductSpec& product, const ProductCard& card,
                            ProductTiling::Goal goal);
ProductTiling TilingForGroups(const ProductSpec& product, int64_t chosen);
ProductTiling TilingForList();

// The cells at whose multiples an operand's lines start, if that is too few for the copy engine and
// the kernel gathers them instead. Otherwise kStrideUnit.
int UnitOf(const ProductSpec& product, const ProductTiling& tiling, int operand);

}  // namespace weir

#endif  // WEIR_KERNELS_PRODUCTS_TILING_H_
