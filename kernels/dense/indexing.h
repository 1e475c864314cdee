// Operators that look cells up by position. GatherRows and OneHot take indices that only the device
// can check.

#ifndef WEIR_KERNELS_DENSE_INDEXING_H_
#define WEIR_KERNELS_DENSE_INDEXING_H_

#include <memory>

#include "kernels/kernel.h"

namespace weir {

struct IndexingAttrs {
  int64_t first_position = 0;  // Of the first index, among all of them.
  // If a gather has only a panel of the table: where that starts, and the whole table's rows.
  int64_t table_top = 0;
  int64_t table_rows = 0;
};

std::unique_ptr<Kernel> MakeGatherRows(const KernelSpec& spec);
std::unique_ptr<Kernel> MakeOneHot(const KernelSpec& spec);

absl::Status RunReverse(Axis axis, const StreamContext& context, const KernelArgs& args);

}  // namespace weir

#endif  // WEIR_KERNELS_DENSE_INDEXING_H_
