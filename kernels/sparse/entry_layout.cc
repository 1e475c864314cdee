#include "kernels/sparse/entry_layout.h"

#include <algorithm>
#include <bit>

#include "base/shape.h"
#include "kernels/sparse/packs.h"

namespace weir {
namespace {

using Sink = EntryProgram::Sink;

// A factor with longer rows is read by groups of lanes.
constexpr int64_t kMostStagedRowBytes = 32;
// What a thread stages, at most.
constexpr int64_t kMostLoads = 4;
constexpr int64_t kMostStagedBytes = 64;
// About twice what a large card runs at once.
constexpr int64_t kWarpsToFill = 1 << 14;

}  // namespace

EntryLayout::EntryLayout(const EntryProgram& program, const Shape& output)
    : cell_bytes_(static_cast<int64_t>(SizeOf(program.dtype()))),
      width_(program.sink == Sink::kProduct ? output.cols : 1),
      // A map adds nothing, so it alone may go by what suits its fetches.
      is_by_rows_(program.sink == Sink::kMap ? HasDots(program)
                                             : width_ * cell_bytes_ > kMostStagedRowBytes),
      slot_bytes_(program.sink == Sink::kMap ? 0
                                             : StateBytes(program.reducer, program.dtype()) *
                                                   (is_by_rows_ ? width_ : staged_cells())) {}

int EntryLayout::staged_cells() const {
  return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(width_)));
}

int EntryLayout::loads() const {
  if (is_by_rows_) return 1;
  return static_cast<int>(std::min(kMostLoads, kMostStagedBytes / (staged_cells() * cell_bytes_)));
}

int EntryLayout::lanes() const { return is_by_rows_ ? LanesFor(width_ * cell_bytes_, kWarp) : 1; }

int64_t EntryLayout::strip_cols() const { return kWarp * (kPackBytes / cell_bytes_); }

// A warp's tile is small in a small matrix, to fill the card. But the partial results have no more
// cells than the sparse matrix has items, or than a quarter of the factor and the product.
int64_t EntryLayout::TileItems(const Shape& main) const {
  if (!is_by_rows_) return int64_t{loads()} * kBlock;
  const int64_t items = main.rows + main.entries;
  const int64_t filling = items / CeilDiv(kWarpsToFill, CeilDiv(width_, strip_cols()));
  const int64_t least = std::min(2 * width_, items / ((main.rows + main.cols) / 8 + 1));
  return std::max(std::clamp<int64_t>(filling, kWarp, 256), least);
}

bool HasDots(const EntryProgram& program) {
  return std::ranges::count(program.fetches, Fetch::Kind::kDot, &Fetch::kind) > 0;
}

int LanesFor(int64_t bytes, int most) {
  return static_cast<int>(
      std::bit_ceil(std::min<uint64_t>(CeilDiv<int64_t>(bytes, kPackBytes), most)));
}

}  // namespace weir
