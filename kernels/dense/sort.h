// Sort and TopK, on either device.

#ifndef WEIR_KERNELS_DENSE_SORT_H_
#define WEIR_KERNELS_DENSE_SORT_H_

#include <memory>

#include "kernels/dense/attrs.h"
#include "kernels/dense/sort_job.h"
#include "kernels/kernel.h"

namespace weir {

// The most cells of a line that either device puts in order, to keep `kept` of them.
int64_t RankedCells(int64_t length, int64_t kept);

// A bound for either device. `output` is the shape of the values that are kept.
size_t SortWorkspaceBytes(Axis axis, const Shape& input, const Shape& output);

// The `kept` largest cells of each line, on a GPU. There is at least one.
struct Largest {
  Recording recording() const;
  absl::StatusOr<size_t> WorkspaceBytes() const;
  size_t ChoosingBytes() const;       // Enough if there are no outputs.
  size_t MostWorkspaceBytes() const;  // A bound that asks nothing of a device.

  // Leaves their positions at the start of the workspace, as SortJob::chosen has them, and writes
  // TopK's outputs if there are any.
  absl::Status Find(const StreamContext& context, const KernelArgs& args, UsedLength usage = {},
                    const Origins& origins = {}) const;

  Lines lines;
  int64_t kept = 0;
  DType dtype = DType::kFloat;
};

std::unique_ptr<Kernel> MakeSort(const KernelSpec& spec);

}  // namespace weir

#endif  // WEIR_KERNELS_DENSE_SORT_H_
