// LayerNorm and RmsNorm, on either device. The inputs are x, the scale and, for LayerNorm alone,
// the shift.

#ifndef WEIR_KERNELS_NORMS_NORMS_H_
#define WEIR_KERNELS_NORMS_NORMS_H_

#include <bit>
#include <cstdint>
#include <memory>

#include "kernels/specialized/specialized_kernel.h"

namespace weir {

struct NormAttrs {
  double epsilon() const { return std::bit_cast<double>(epsilon_bits); }

  int64_t epsilon_bits = 0;
};

std::unique_ptr<Kernel> MakeCpuNorm(const KernelSpec& spec);
std::unique_ptr<Kernel> MakeCudaNorm(const KernelSpec& spec, ModuleCache& modules);

Specialization SpecializeNorm(const KernelSpec& spec);

}  // namespace weir

#endif  // WEIR_KERNELS_NORMS_NORMS_H_
