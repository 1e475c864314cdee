// The runs of cells that a scan or a sort treats one by one. Compiled for both devices.

#ifndef WEIR_KERNELS_DENSE_LINES_H_
#define WEIR_KERNELS_DENSE_LINES_H_

#include <cstdint>

#include "base/cell_ops.h"

namespace weir {

struct Lines {
  int64_t count = 0;
  int64_t length = 0;
  bool interleaved = false;  // Whether they are the columns of a matrix rather than its rows.

  WEIR_INLINE int64_t cells() const { return count * length; }

  WEIR_INLINE int64_t OffsetOf(int64_t line, int64_t position) const {
    return interleaved ? position * count + line : line * length + position;
  }
  WEIR_INLINE int64_t LineAt(int64_t offset) const {
    return interleaved ? offset % count : offset / length;
  }
  WEIR_INLINE int64_t PositionAt(int64_t offset) const {
    return interleaved ? offset / count : offset % length;
  }
};

}  // namespace weir

#endif  // WEIR_KERNELS_DENSE_LINES_H_
