// A custom task as a kernel.

#ifndef WEIR_RUNTIME_EXECUTABLE_TASK_KERNEL_H_
#define WEIR_RUNTIME_EXECUTABLE_TASK_KERNEL_H_

#include <memory>

#include "kernels/kernel.h"
#include "lineage/node.h"
#include "runtime/executable/blocking_gate.h"
#include "weir/task.h"

namespace weir {

// One that `borrows` does not keep the task alive, and may be used only while something else does.
std::unique_ptr<Kernel> MakeTaskKernel(const Node& task, BlockingGate& gate, bool borrows);

}  // namespace weir

#endif  // WEIR_RUNTIME_EXECUTABLE_TASK_KERNEL_H_
