// The loop body that fetches what a GPU's selection has chosen.

#ifndef WEIR_KERNELS_DENSE_UNRANKED_LOOPS_H_
#define WEIR_KERNELS_DENSE_UNRANKED_LOOPS_H_

#include <cstdint>

#include "kernels/dense/lines.h"
#include "kernels/loop_body.h"

namespace weir {

// Over 1 x the cells that are kept.
template <typename T>
struct FetchChosen {
  Lines lines, kept;
  const T* from;
  T* to;
  const uint32_t* chosen;  // Line after line.

  WEIR_INLINE void operator()(int64_t, int64_t i) const {
    const int64_t line = kept.LineAt(i);
    to[i] = from[lines.OffsetOf(line, chosen[line * kept.length + kept.PositionAt(i)])];
  }
};

}  // namespace weir

#endif  // WEIR_KERNELS_DENSE_UNRANKED_LOOPS_H_
