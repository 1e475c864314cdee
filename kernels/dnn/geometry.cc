#include "kernels/dnn/geometry.h"

#include "absl/strings/str_format.h"

namespace weir {

std::string ToString(const Geometry& geometry) {
  const auto& [channels, filters, down, across] = geometry;
  return absl::StrFormat(
      "(%dx%dx%d to %d channels, window %dx%d, stride %dx%d, padding %dx%d, dilation %dx%d)",
      channels, down.size, across.size, filters, down.window, across.window, down.stride,
      across.stride, down.padding, across.padding, down.dilation, across.dilation);
}

}  // namespace weir
