// Operators that look cells up by position. GatherRows, ScatterRows and OneHot take indices that
// only the device can check.

#ifndef WEIR_KERNELS_DENSE_INDEXING_H_
#define WEIR_KERNELS_DENSE_INDEXING_H_

#include <memory>

#include "kernels/kernel.h"

namespace weir {

struct IndexingAttrs {
  int64_t first_position = 0;  // Of the first index, among all of them.
  // Of a scatter, or a gather that has only a panel of the table: where its input starts, and the
  // whole table's rows.
  int64_t table_top = 0;
  int64_t table_rows = 0;
};

absl::Status BadIndexError(int64_t index, int64_t position, int64_t limit);

std::unique_ptr<Kernel> MakeGatherRows(const KernelSpec& spec);
std::unique_ptr<Kernel> MakeOneHot(const KernelSpec& spec);
std::unique_ptr<Kernel> MakeScatterRows(const KernelSpec& spec);
inline size_t ScatterWorkspaceBytes(const Shape& x) { return x.rows * sizeof(int64_t); }

// Swaps row `rows[i]` of `matrix` with row i of `cells`. No row may be named twice. Both pointers
// are multiples of 16 bytes, and the last two arguments may be in pinned memory.
absl::Status SwapRows(const StreamContext& context, void* matrix, size_t row_bytes,
                      absl::Span<const int64_t> rows, void* cells);

absl::Status RunReverse(Axis axis, const StreamContext& context, const KernelArgs& args);

}  // namespace weir

#endif  // WEIR_KERNELS_DENSE_INDEXING_H_
