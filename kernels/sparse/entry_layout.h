// How a GPU shares out an EntryProgram's work, which is also the order in which it adds.
//
// All that shapes the order follows from the sink, the type, the width and the sparse matrix. The
// fetches and the operators have no say, so what is fused into a kernel never changes its bits.

#ifndef WEIR_KERNELS_SPARSE_ENTRY_LAYOUT_H_
#define WEIR_KERNELS_SPARSE_ENTRY_LAYOUT_H_

#include <cstddef>
#include <cstdint>

#include "kernels/sparse/entry_program.h"
#include "weir/types.h"

namespace weir {

class EntryLayout {
 public:
  static constexpr int kBlock = 128;
  static constexpr int kWarp = 32;

  EntryLayout(const EntryProgram& program, const Shape& output);

  // The columns of a product, or else 1.
  int64_t width() const { return width_; }

  // Whether a warp takes a tile, and goes by rows. Otherwise a block does, and stages its values.
  bool is_by_rows() const { return is_by_rows_; }

  // When staged: the cells that an entry gives, with padding, and the items for each thread.
  int staged_cells() const;
  int loads() const;

  // The lanes that share a row's result, and the columns that a warp covers.
  int lanes() const;
  int64_t strip_cols() const;

  // A row's partial result.
  size_t slot_bytes() const { return slot_bytes_; }

  // Counting both entries and rows.
  int64_t TileItems(const Shape& main) const;

 private:
  int64_t cell_bytes_;
  int64_t width_;
  bool is_by_rows_;
  size_t slot_bytes_;
};

bool HasDots(const EntryProgram& program);

// The lanes that read a dense row of `bytes`, a pack each: a power of two, and at most `most`.
int LanesFor(int64_t bytes, int most);

}  // namespace weir

#endif  // WEIR_KERNELS_SPARSE_ENTRY_LAYOUT_H_
