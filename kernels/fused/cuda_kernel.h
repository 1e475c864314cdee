// A fused program on a GPU.

#ifndef WEIR_KERNELS_FUSED_CUDA_KERNEL_H_
#define WEIR_KERNELS_FUSED_CUDA_KERNEL_H_

#include <memory>

#include "kernels/compiler/module_cache.h"
#include "kernels/fused/program.h"
#include "kernels/kernel.h"

namespace weir {

// `is_aligned` says that every full-size input starts at a multiple of 16 bytes.
std::unique_ptr<Kernel> MakeCudaFused(Program program, bool is_aligned, ModuleCache& modules);

}  // namespace weir

#endif  // WEIR_KERNELS_FUSED_CUDA_KERNEL_H_
