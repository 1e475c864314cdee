// Max and average pooling, and their gradients, on either device.

#ifndef WEIR_KERNELS_DNN_POOLING_H_
#define WEIR_KERNELS_DNN_POOLING_H_

#include <memory>
#include <string_view>

#include "kernels/dnn/geometry.h"
#include "kernels/kernel.h"

namespace weir {

enum class PoolPass : uint8_t {
  kMax,              // (x)
  kMaxGradient,      // (dy, x)
  kAverage,          // (x)
  kAverageGradient,  // (dy)
};

std::string_view Name(PoolPass pass);

std::unique_ptr<Kernel> MakePooling(PoolPass pass, const Geometry& geometry,
                                    const KernelSpec& spec);

}  // namespace weir

#endif  // WEIR_KERNELS_DNN_POOLING_H_
