// From a planned step to the code that does it.

#ifndef WEIR_RUNTIME_EXECUTABLE_KERNEL_CHOICE_H_
#define WEIR_RUNTIME_EXECUTABLE_KERNEL_CHOICE_H_

#include <memory>
#include <string>

#include "kernels/compiler/module_cache.h"
#include "planner/plan.h"
#include "runtime/executable/blocking_gate.h"

namespace weir {

// Takes the step's program. `modules` is null on the CPU.
std::unique_ptr<Kernel> MakeKernel(PlanStep& step, ModuleCache* modules, BlockingGate& gate,
                                   bool borrows_tasks = false);

// The CUDA that would be generated for the step, less the part that all kernels share. Empty if
// none.
std::string GeneratedSource(const PlanStep& step);

}  // namespace weir

#endif  // WEIR_RUNTIME_EXECUTABLE_KERNEL_CHOICE_H_
