// The largest cells of each line, as TopK would choose them, but in no stated order.

#ifndef WEIR_KERNELS_DENSE_UNRANKED_H_
#define WEIR_KERNELS_DENSE_UNRANKED_H_

#include <memory>

#include "kernels/kernel.h"

namespace weir {

// Enough for either device.
size_t UnrankedWorkspaceBytes(Axis axis, const Shape& input, const Shape& output);

// For floats or doubles. The output has at least one cell.
std::unique_ptr<Kernel> MakeUnranked(const KernelSpec& spec);

}  // namespace weir

#endif  // WEIR_KERNELS_DENSE_UNRANKED_H_
