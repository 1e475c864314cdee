// The attributes that several dense kernels, and the planner, read.

#ifndef WEIR_KERNELS_DENSE_ATTRS_H_
#define WEIR_KERNELS_DENSE_ATTRS_H_

#include <array>
#include <cstdint>
#include "weir/types.h"

namespace weir {

// Of a slice or a patch: where it starts in the larger matrix.
struct Offset {
  int64_t top = 0;
  int64_t left = 0;
};

enum class BindLayout : uint8_t { kRows, kCols, kBlocks };

struct SortAttrs {
  Axis axis;
  bool is_descending;
};

struct MatMulAttrs {
  // The inner size, from the first operand as it is stored.
  int64_t Terms(const Shape& a) const { return is_flipped[0] ? a.rows / batches : a.cols; }

  std::array<bool, 2> is_flipped = {};  // Whether each operand is stored transposed.
  bool allows_tf32 = false;
  bool is_batch = false;  // Even if it is a batch of one.
  int32_t batches = 1;    // The products, whose operands and results lie one above another.
};

}  // namespace weir

#endif  // WEIR_KERNELS_DENSE_ATTRS_H_
