// A custom task as a kernel.

#ifndef WEIR_RUNTIME_TASK_KERNEL_H_
#define WEIR_RUNTIME_TASK_KERNEL_H_

#include <memory>

#include "kernels/kernel.h"
#include "lineage/node.h"
#include "runtime/blocking_gate.h"

namespace weir {

std::unique_ptr<Kernel> MakeTaskKernel(const Node& task, BlockingGate& gate);

// Whether the calling thread is inside a custom task's callback.
bool IsInsideTask();

}  // namespace weir

#endif  // WEIR_RUNTIME_TASK_KERNEL_H_
