// What is the same whether a kernel runs as a step or in a routine.

#ifndef WEIR_RUNTIME_EXECUTABLE_RUNNING_H_
#define WEIR_RUNTIME_EXECUTABLE_RUNNING_H_

#include <cstddef>

#include "kernels/kernel.h"
#include "weir/host_matrix.h"

namespace weir {

// What a kernel gets beyond the workspace that it needs, when `spare` bytes of the budget are left.
// It does not depend on what is free, so that a library's choices repeat.
size_t OptionalWorkspace(const Kernel& kernel, size_t spare, size_t budget);

HostMatrix ReadSlot(const Shape& shape, const void* slot);

// For the body of a launch.
absl::Status RunKernel(const Kernel& kernel, const StreamContext& context, const KernelArgs& args);

}  // namespace weir

#endif  // WEIR_RUNTIME_EXECUTABLE_RUNNING_H_
