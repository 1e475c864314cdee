// How a window slides over an image.

#ifndef WEIR_KERNELS_DNN_GEOMETRY_H_
#define WEIR_KERNELS_DNN_GEOMETRY_H_

#include <cstdint>
#include <string>

#include "base/cell_ops.h"

namespace weir {

// Along one side.
struct Sweep {
  int64_t size = 1;
  int64_t window = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;

  // How far the window can move.
  WEIR_INLINE int64_t slack() const { return size + 2 * padding - (window - 1) * dilation - 1; }
  WEIR_INLINE int64_t outputs() const { return slack() / stride + 1; }
  // Where a cell of an output's window lies. That is outside [0, size) in the padding.
  WEIR_INLINE int64_t Input(int64_t output, int64_t tap) const {
    return output * stride - padding + tap * dilation;
  }
};

struct Geometry {
  int64_t channels = 1;
  int64_t filters = 1;  // The output's channels.
  Sweep down, across;

  WEIR_INLINE int64_t input_plane() const { return down.size * across.size; }
  WEIR_INLINE int64_t output_plane() const { return down.outputs() * across.outputs(); }
  WEIR_INLINE int64_t taps() const { return down.window * across.window; }
};

// No two have the same text.
std::string ToString(const Geometry& geometry);

}  // namespace weir

#endif  // WEIR_KERNELS_DNN_GEOMETRY_H_
