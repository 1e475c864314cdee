// From a planned step to the code that does it.

#ifndef WEIR_RUNTIME_EXECUTABLE_KERNEL_CHOICE_H_
#define WEIR_RUNTIME_EXECUTABLE_KERNEL_CHOICE_H_

#include <memory>
#include <string>

#include "kernels/kernel.h"
#include "planner/plan.h"

namespace weir {

// Takes the step's program.
std::unique_ptr<Kernel> MakeKernel(PlanStep& step, const Backend& backend);

// The CUDA that would be generated for the step, less the part that all kernels share. Empty if
// none.
std::string GeneratedSource(const PlanStep& step);

}  // namespace weir

#endif  // WEIR_RUNTIME_EXECUTABLE_KERNEL_CHOICE_H_
