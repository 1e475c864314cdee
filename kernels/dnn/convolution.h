// Convolution and its gradients, on cuDNN or OpenBLAS. There must be at least one image.

#ifndef WEIR_KERNELS_DNN_CONVOLUTION_H_
#define WEIR_KERNELS_DNN_CONVOLUTION_H_

#include <array>
#include <memory>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "kernels/compiler/module_cache.h"
#include "kernels/dnn/geometry.h"
#include "kernels/kernel.h"

namespace weir {

enum class ConvPass : uint8_t {
  kForward,         // (x, filters)
  kInputGradient,   // (dy, filters)
  kFilterGradient,  // (x, dy)
};

inline std::string_view Name(ConvPass pass) {
  constexpr std::array kNames = {"Conv2d", "Conv2dInputGradient", "Conv2dFilterGradient"};
  return kNames[static_cast<int>(pass)];
}

struct Convolution {
  Geometry geometry;
  ConvPass pass = ConvPass::kForward;
  bool allow_tf32 = false;
};

// No two have the same text.
inline std::string ToString(const Convolution& convolution) {
  return absl::StrCat(Name(convolution.pass), ToString(convolution.geometry),
                      convolution.allow_tf32 ? " in TF32" : "");
}

// The memory of the three tensors, or of their gradients. One of them is written.
struct ConvOperands {
  ConvOperands(ConvPass pass, const KernelArgs& args)
      : x(pass == ConvPass::kInputGradient ? args.outputs[0].data : args.inputs[0].data),
        filters(pass == ConvPass::kFilterGradient ? args.outputs[0].data : args.inputs[1].data),
        y(pass == ConvPass::kForward ? args.outputs[0].data
                                     : args.inputs[pass == ConvPass::kInputGradient ? 0 : 1].data) {
  }

  void *x, *filters, *y;
};

std::unique_ptr<Kernel> MakeCpuConvolution(const Convolution& convolution, const KernelSpec& spec);

// Its descriptors and plans are made once for each shape, and kept in `modules`.
std::unique_ptr<Kernel> MakeCudnnConvolution(const Convolution& convolution, const KernelSpec& spec,
                                             ModuleCache& modules);

}  // namespace weir

#endif  // WEIR_KERNELS_DNN_CONVOLUTION_H_
