// A fused program on the CPU.

#ifndef WEIR_KERNELS_FUSED_CPU_KERNEL_H_
#define WEIR_KERNELS_FUSED_CPU_KERNEL_H_

#include <memory>

#include "kernels/fused/program.h"
#include "kernels/kernel.h"

namespace weir {

std::unique_ptr<Kernel> MakeCpuFused(Program program);

}  // namespace weir

#endif  // WEIR_KERNELS_FUSED_CPU_KERNEL_H_
