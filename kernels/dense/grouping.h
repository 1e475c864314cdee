// A stable sort of positions by their ids, on either device.

#ifndef WEIR_KERNELS_DENSE_GROUPING_H_
#define WEIR_KERNELS_DENSE_GROUPING_H_

#include <memory>

#include "kernels/kernel.h"

namespace weir {

// An estimate for a GPU. The CPU needs none.
size_t GroupingWorkspaceBytes(int64_t ids);

// Of the ids. Its outputs are int32: the positions, group by group, and the groups' offsets.
std::unique_ptr<Kernel> MakeGrouping(const KernelSpec& spec);

}  // namespace weir

#endif  // WEIR_KERNELS_DENSE_GROUPING_H_
