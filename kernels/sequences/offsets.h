// Runs of rows, given by their boundaries. Compiled for the CPU and, as text, by NVRTC.

#ifndef WEIR_KERNELS_SEQUENCES_OFFSETS_H_
#define WEIR_KERNELS_SEQUENCES_OFFSETS_H_

#include "base/cell_ops.h"

namespace weir {

struct Segment {
  int64_t index, begin, length;
};

// The words of a verdict on offsets. The position is past the last if all are good.
enum OffsetsWord : char { kBadPosition, kBadOffset, kOffsetBefore };

// segments + 1 numbers that ought to ascend from 0 to `rows`. Whatever they are, no Segment reaches
// outside those rows.
struct Offsets {
  WEIR_INLINE int64_t operator[](int64_t i) const {
    return word_bytes == 8 ? static_cast<const int64_t*>(words)[i]
                           : static_cast<const int*>(words)[i];
  }

  WEIR_INLINE Segment Get(int64_t index) const {
    if (segments == 1) return {0, 0, rows};
    const int64_t begin = Within((*this)[index], 0);
    return {index, begin, Within((*this)[index + 1], begin) - begin};
  }

  WEIR_INLINE int64_t Within(int64_t row, int64_t least) const {
    return row < least ? least : row > rows ? rows : row;
  }

  // Of the positions first, first + step and so on. segments + 1 if there is none.
  WEIR_INLINE int64_t FirstBad(int64_t first, int64_t step) const {
    int64_t found = segments + 1;
    for (int64_t i = first; i <= segments; i += step) {
      const int64_t offset = (*this)[i];
      const int64_t before = (*this)[i > 0 ? i - 1 : 0];
      const bool is_bad =
          offset < before || offset > (i == 0 ? 0 : rows) || offset < (i == segments ? rows : 0);
      found = is_bad && i < found ? i : found;
    }
    return found;
  }

  WEIR_INLINE void Report(int64_t first_bad, int64_t* verdict) const {
    verdict[kBadPosition] = first_bad;
    if (first_bad > segments) return;
    verdict[kBadOffset] = (*this)[first_bad];
    verdict[kOffsetBefore] = first_bad > 0 ? (*this)[first_bad - 1] : 0;
  }

  const void* words;  // May be null for one segment, if nothing checks them.
  int64_t word_bytes, segments, rows;
};

}  // namespace weir

#endif  // WEIR_KERNELS_SEQUENCES_OFFSETS_H_
