// The loop between the two whole scans of a selection from a product.

#ifndef WEIR_KERNELS_PRODUCTS_SELECTION_LOOPS_H_
#define WEIR_KERNELS_PRODUCTS_SELECTION_LOOPS_H_

#include <cstdint>
#include "kernels/loop_body.h"

namespace weir {

// Fills SelectionArguments::marks, which start as zeros.
struct MarkGroups {
  WEIR_INLINE void operator()(int64_t row, int64_t place) const {
    marks[groups[row * chosen + place] * rows + row] = static_cast<uint32_t>(place + 1);
  }

  int64_t rows, chosen;
  const uint32_t* groups;
  uint32_t* marks;
};

}  // namespace weir

#endif  // WEIR_KERNELS_PRODUCTS_SELECTION_LOOPS_H_
