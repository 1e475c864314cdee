// The order in which generated kernels add. It depends on the reduced matrix's shape and type, and
// never on what is fused around it, on the card, or on how the rows are cut into panels.
//
// On a GPU:
// - Along a row, a *pack* of adjacent cells is added in sequence. The packs of a *segment*, which a
//   warp holds, are joined by halving: first those that are half a segment apart, and lastly
//   neighbours. Segments are joined in pairs: first neighbours, then neighbouring pairs, and so on.
// - Down the rows, each *stream* is added in sequence, and streams are joined in pairs.
// - Over all cells, each stream keeps a state for each pack, and those are joined as a row's are.
//
// The CPU has an order of its own, in cpu_kernel.cc, with the same properties.

#ifndef WEIR_KERNELS_FUSED_ORDER_H_
#define WEIR_KERNELS_FUSED_ORDER_H_

#include <cstddef>
#include <cstdint>
#include "base/op.h"
#include "weir/types.h"

namespace weir {

// The cells of a pack, for an operand of this type.
inline int PackOf(int64_t cols, DType dtype) {
  const int pack = static_cast<int>(16 / SizeOf(ReducedType(dtype)));
  return cols % pack == 0 ? pack : 1;
}

// The packs of a segment that one thread holds.
constexpr int SegmentPacks(int pack) { return pack == 1 ? 8 : 4; }

// What decides the order down the rows. A panel of a multiple of `most_band` rows, in a power of
// two, leaves the state that the whole matrix has at that point of its tree.
struct RowOrder {
  // For an aggregate of a matrix of `shape`, in a runtime with this PlanOptions::slab_bytes.
  static RowOrder Of(const Method& method, const Shape& shape, size_t slab_bytes);
  friend bool operator==(const RowOrder&, const RowOrder&) = default;

  int64_t rows = 0;  // Of the whole matrix, if this is a panel.
  int64_t most_band = 1;
};

// The rows are cut into *bands* of `length` x `across`. A band's streams take its rows in turn.
struct Streams {
  static Streams Of(const RowOrder& order, int64_t cols);
  int64_t CountIn(int64_t rows) const;

  int64_t length = 1;
  int64_t across = 1;
};

// A bound on the workspace for a reduction of each column, on either device.
size_t ColumnStateBytes(const RowOrder& order, const Shape& shape, size_t state_bytes);
// The same for any other reduction.
inline size_t RowStateBytes(const Shape& shape) { return shape.bytes() / 32; }

}  // namespace weir

#endif  // WEIR_KERNELS_FUSED_ORDER_H_
