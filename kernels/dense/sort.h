// Sort and TopK, on either device.

#ifndef WEIR_KERNELS_DENSE_SORT_H_
#define WEIR_KERNELS_DENSE_SORT_H_

#include <memory>

#include "kernels/dense/attrs.h"
#include "kernels/dense/lines.h"
#include "kernels/kernel.h"

namespace weir {

// The most cells of a line that either device puts in order, to keep `kept` of them.
int64_t RankedCells(int64_t length, int64_t kept);

// A bound for either device. `output` is the shape of the values that are kept.
size_t SortWorkspaceBytes(Axis axis, const Shape& input, const Shape& output);

// CudaSelect(), of the largest cells.
absl::Status ChooseLargest(const StreamContext& context, const View& cells, const Lines& lines,
                           int64_t kept, uint32_t* chosen, void* workspace);

std::unique_ptr<Kernel> MakeSort(const KernelSpec& spec);

}  // namespace weir

#endif  // WEIR_KERNELS_DENSE_SORT_H_
