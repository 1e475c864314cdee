// The loop that ends a selection from a product.

#ifndef WEIR_KERNELS_PRODUCTS_SELECTION_LOOPS_H_
#define WEIR_KERNELS_PRODUCTS_SELECTION_LOOPS_H_

#include "kernels/dense/lines.h"
#include "kernels/loop_body.h"

namespace weir {

// Turns positions among the cells of a line's chosen groups into positions in the line.
struct PlaceWinners {
  WEIR_INLINE void operator()(int64_t /*row*/, int64_t offset) const {
    int64_t& position = positions[offset];
    position =
        chosen[results.LineAt(offset) * chosen_count + position / group] * group + position % group;
  }

  Lines results;
  const uint32_t* chosen;
  int64_t chosen_count, group;
  int64_t* positions;
};

}  // namespace weir

#endif  // WEIR_KERNELS_PRODUCTS_SELECTION_LOOPS_H_
