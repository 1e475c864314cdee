#include "kernels/products/tiling.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <vector>
#include "base/dtype.h"
#include "base/shape.h"
#include "kernels/products/arguments.h"

namespace weir {
namespace {

using Kind = ProductTiling::Kind;

// Below these, a product of floats is bound by memory or by its launch, and SGEMM is as fast.
constexpr int64_t kLeastFloatLines = 48;
constexpr int64_t kLeastFloatTerms = 64;
// The members of a batch must fill a good part of a tile.
constexpr int64_t kLeastMemberSide = 32;
// The copy engine's coordinates, and the numbers of tiles, are 32 bits.
constexpr int64_t kMostCount = std::numeric_limits<int32_t>::max() - (1 << 20);
constexpr int64_t kLeastLayerTerms = kNeverSplitTerms / 4;
constexpr int64_t kLayerUnit = 64;

double Real(int64_t count) { return static_cast<double>(count); }

// Those of at most 100 KB leave room for a second block, or for the next kernel to start.
ProductTiling Copied(int rows, int cols, int cluster, bool takes_turns) {
  const int bytes = rows * cols >= 128 * 96 ? 225000 : 100000;
  return {.rows = rows,
          .cols = cols,
          .depth = std::min(12, bytes / (128 * (rows + cols))),
          .cluster = cluster,
          .takes_turns = takes_turns};
}

std::vector<ProductTiling> Candidates(const ProductSpec& product, int multiprocessors) {
  std::vector<ProductTiling> all;
  if (product.operand_type == DType::kFloat) {
    for (const int rows : {64, 128}) {
      for (const int cols : {32, 64, 96, 128})
        all.push_back({Kind::kSplitTiles, rows, cols, 4, 1, 0, /*takes_turns=*/rows > 64});
    }
    ProductTiling slabs = {Kind::kSplitSlabs, product.rows > 8 ? 16 : 8, 16};
    const int64_t blocks = slabs.Tiles(product);
    slabs.depth = blocks <= multiprocessors && product.terms > 256   ? 16
                  : blocks <= 2L * multiprocessors || slabs.rows > 8 ? 8
                                                                     : 4;
    all.push_back(slabs);
    return all;
  }
  for (const int rows : {16, 32, 64, 128}) {
    // Only the rows of an operand that is not flipped can be fewer than an instruction's.
    if (rows < 64 && (product.attrs.is_flipped[0] || product.rows > rows)) continue;
    for (const int cols : {32, 64, 96, 128, 160, 192, 256}) {
      if (rows < 128 && cols > 128) continue;
      for (const int cluster : {1, 2}) {
        const bool is_large = rows == 128 && cols >= 96;
        if (cluster > 1 && (!is_large || product.rows <= rows)) continue;
        all.push_back(Copied(rows, cols, cluster, /*takes_turns=*/false));
        if (is_large && cols <= 128)
          all.push_back(Copied(rows, cols, cluster, /*takes_turns=*/true));
      }
    }
  }
  return all;
}

// These two model an H100 in microseconds, and were fitted to a sweep of shapes and tilings. They
// only rank tilings.
//
// A step of 64 terms is bound by the level 2 cache, by shared memory, which is written once and
// read for each 64 rows, or by the latency of its products.
double CopiedCost(const ProductSpec& product, const ProductTiling& tiling, double rounds,
                  double steps, double blocks) {
  const auto lines_read = [&](int operand, double lines) {
    const ProductSpec::Factor& factor = product.factors[operand];
    // The tiling of A'B decides where its sum is cut, which no plan's strides may change.
    const int64_t stride = product.attrs.is_flipped[0] ? factor.stored_cols : factor.stride;
    return stride % 64 == 0 ? lines : 1.8 * lines;
  };
  const double loading =
      (lines_read(0, tiling.rows) + lines_read(1, Real(tiling.cols) / tiling.cluster)) /
      std::min(1100.0, 95000 / blocks);
  const double sharing =
      (tiling.rows + tiling.cols + (tiling.rows > 64 ? 2 : 1) * (64 + tiling.cols)) / 1720.0;
  const double step = std::max({loading, sharing, 0.115}) + 0.02 * loading;
  const double finishing = tiling.rows * tiling.cols / 10500.0;
  return (tiling.cluster > 1 ? 0.8 : 0) + rounds * steps * step +
         finishing * (tiling.takes_turns ? 0.8 + rounds / 2 : rounds);
}

double Cost(const ProductSpec& product, const ProductTiling& tiling, int multiprocessors) {
  const int64_t tiles = tiling.Tiles(product);
  const double rounds = Real(CeilDiv<int64_t>(tiles, multiprocessors));
  const double terms = Real(tiling.is_split() ? tiling.layer_terms : product.terms);
  const double cells = tiling.rows * tiling.cols;
  const double join =
      tiling.is_split() ? 2 + Real(tiling.Layers(product) * product.cells()) / 3e5 : 0;
  if (tiling.kind == Kind::kSplitSlabs)
    return join + rounds * (terms / 32 * (0.04 + 0.004 * tiling.rows) + 0.4);
  if (tiling.kind == Kind::kSplitTiles) {
    const double slab = (tiling.rows > 64 ? 0.5 : 0.2) + 0.0052 * tiling.cols;
    return join + rounds * (terms / 32 * slab + 1 + cells / 5000);
  }
  return join + CopiedCost(product, tiling, rounds, terms / 64,
                           Real(std::min<int64_t>(tiles, multiprocessors)));
}

ProductTiling Cheapest(const std::vector<ProductTiling>& all, const ProductSpec& product,
                       const ProductCard& card) {
  return std::ranges::min(all, {}, [&](const ProductTiling& tiling) {
    return Cost(product, tiling, card.multiprocessors);
  });
}

// Where rows may be stacked, the parts depend on the second operand alone, and are so long that
// they come to an eighth of the first one's bytes. Otherwise they fill the card.
int64_t LayerTerms(const ProductSpec& product, const ProductTiling& tiling,
                   const ProductCard& card) {
  if (product.attrs.is_batch) return 0;
  if (!product.attrs.is_flipped[0]) {
    const int64_t terms =
        std::max(2 * kLeastLayerTerms,
                 RoundUp(32 / static_cast<int64_t>(SizeOf(product.operand_type)) * product.cols,
                         kLayerUnit));
    return product.terms > 2 * terms ? terms : 0;
  }
  const int64_t parts =
      std::min({card.multiprocessors / tiling.Tiles(product), product.terms / kLeastLayerTerms,
                static_cast<int64_t>(card.most_workspace / sizeof(float)) / product.cells()});
  return parts > 1 ? RoundUp(CeilDiv(product.terms, parts), kLayerUnit) : 0;
}

}  // namespace

int64_t ProductTiling::Layers(const ProductSpec& product) const {
  return is_split() ? CeilDiv(product.terms, layer_terms) : product.batches;
}

int64_t ProductTiling::Tiles(const ProductSpec& product) const {
  if (goal == Goal::kChosenGroups) return product.rows * chosen;
  if (goal == Goal::kList)
    return std::min<int64_t>(CeilDiv<int64_t>(product.cols, cols), ColumnList::kMostBlocks);
  return Layers(product) * RoundUp<int64_t>(CeilDiv<int64_t>(product.rows, rows), cluster) *
         CeilDiv<int64_t>(product.cols, cols);
}

int ProductTiling::Threads() const {
  if (kind == Kind::kListing) return ColumnList::kBlock;
  return kind == Kind::kSplitSlabs ? 32 * depth : rows > 64 ? 384 : 256;
}

size_t ProductTiling::SharedBytes() const {
  if (kind == Kind::kListing) return 0;
  if (kind == Kind::kSplitSlabs) return sizeof(float) * depth * rows * cols;
  constexpr size_t kAlignmentAndBarriers = 2048;
  if (kind == Kind::kSplitTiles) return kAlignmentAndBarriers + size_t{192} * depth * cols;
  // A low tile is read as if it had 64 rows.
  return kAlignmentAndBarriers +
         size_t{128} * (depth * (rows + cols) + std::max(0, 64 - rows - cols));
}

bool SuitsTensorCores(MatMulAttrs attrs, DType operands, const Shape& result, int64_t terms) {
  if (result.cells() == 0 || terms == 0 || attrs.allows_tf32 ||
      std::max({result.rows, result.cols, terms}) > kMostCount)
    return false;
  if (attrs.is_batch && std::min({result.rows, result.cols, terms}) < kLeastMemberSide)
    return false;
  if (operands != DType::kFloat) return kSixteenBitTypes.Has(operands);
  const bool is_stackable = !attrs.is_flipped[0] && !attrs.is_batch;
  return result.cols >= kLeastFloatLines && terms >= kLeastFloatTerms &&
         (is_stackable || result.rows >= kLeastFloatLines);
}

std::optional<ProductTiling> ChooseTiling(const ProductSpec& product, const ProductCard& card) {
  if (!HasTensorKernels(card.capability) ||
      !SuitsTensorCores(product.attrs, product.operand_type, {product.rows, product.cols},
                        product.terms))
    return std::nullopt;
  // A batch has no room set aside for padded copies.
  const auto is_odd = [](const ProductSpec::Factor& factor) { return factor.stored_cols % 8 != 0; };
  if (product.attrs.is_batch && product.operand_type != DType::kFloat &&
      std::ranges::any_of(product.factors, is_odd))
    return std::nullopt;
  std::vector<ProductTiling> all = Candidates(product, card.multiprocessors);
  for (ProductTiling& tiling : all) tiling.layer_terms = LayerTerms(product, tiling, card);
  return Cheapest(all, product, card);
}

ProductTiling TilingForScan(const ProductSpec& product, const ProductCard& card,
                            ProductTiling::Goal goal) {
  std::vector<ProductTiling> all = Candidates(product, card.multiprocessors);
  for (ProductTiling& tiling : all) tiling.goal = goal;
  // Only the copy engine shares its loads with a cluster.
  std::erase_if(all, [&](const ProductTiling& tiling) {
    return tiling.cluster > 1 && UnitOf(product, tiling, 1) < kStrideUnit;
  });
  return Cheapest(all, product, card);
}

// A tile is a group wide and as low as may be, and many share a multiprocessor.
ProductTiling TilingForGroups(const ProductSpec& product, int64_t chosen) {
  const bool is_float = product.operand_type == DType::kFloat;
  const int least_rows = product.attrs.is_flipped[0] ? 64 : 16;
  return {.kind = is_float ? Kind::kSplitSlabs : Kind::kCopiedTiles,
          .rows = is_float ? 8 : least_rows,
          .cols = GroupCells(product.operand_type),
          .depth = 4,
          .goal = ProductTiling::Goal::kChosenGroups,
          .chosen = chosen};
}

ProductTiling TilingForList() {
  return {.kind = Kind::kListing,
          .rows = 1,
          .cols = ColumnList::kBlock * ColumnList::kColumnsAtOnce,
          .goal = ProductTiling::Goal::kList};
}

int UnitOf(const ProductSpec& product, const ProductTiling& tiling, int operand) {
  const ProductSpec::Factor& factor = product.factors[operand];
  const bool gathers = tiling.goal != ProductTiling::Goal::kAllCells && factor.is_along_terms;
  return static_cast<int>(gathers ? std::gcd(factor.stride, kStrideUnit) : kStrideUnit);
}

}  // namespace weir
