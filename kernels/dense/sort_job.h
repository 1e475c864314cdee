// What a sort reads and writes, and the order that it follows. Compiled for both devices.

#ifndef WEIR_KERNELS_DENSE_SORT_JOB_H_
#define WEIR_KERNELS_DENSE_SORT_JOB_H_

#include <cstdint>

#include "kernels/dense/lines.h"
#include "kernels/loop_body.h"

namespace weir {

// Turns a cell's bits into a *key*: an unsigned number that is smaller if the cell comes first. By
// default the bits are their own key.
template <typename Bits>
struct Ranking {
  // All NaNs share a key, and so do the two zeros.
  WEIR_INLINE Bits KeyOf(Bits cell) const {
    const auto size = static_cast<Bits>(cell & ~sign);
    const auto floating = size > infinity ? ~Bits{0} : cell > sign ? ~cell : cell | sign;
    return static_cast<Bits>((infinity != 0 ? floating : cell ^ sign) ^ flip);
  }

  Bits sign = 0;      // Its bit, if it has one.
  Bits infinity = 0;  // 0 for integers.
  Bits flip = 0;      // All ones to descend.
};

template <typename Bits>
struct RankedLines {
  WEIR_INLINE Bits CellAt(int64_t line, int64_t position) const {
    return cells[lines.OffsetOf(line, position)];
  }
  WEIR_INLINE Bits KeyAt(int64_t line, int64_t position) const {
    return ranking.KeyOf(CellAt(line, position));
  }

  Lines lines;
  const Bits* cells = nullptr;
  Ranking<Bits> ranking;
};

// Ranks the cells of each line by key and then by position, and keeps the first `kept`.
template <typename Bits>
struct SortJob {
  RankedLines<Bits> input;
  int64_t kept = 0;
  Bits* values = nullptr;
  int64_t* positions = nullptr;  // Null if they are not wanted.
  // If set, only these take part: for each line, the `kept` positions that win, in ascending order.
  const uint32_t* chosen = nullptr;

  WEIR_INLINE Lines results() const { return {input.lines.count, kept, input.lines.interleaved}; }
  // The cells that take part.
  WEIR_INLINE Lines entrants() const { return chosen != nullptr ? results() : input.lines; }

  WEIR_INLINE int64_t PositionOf(int64_t line, int64_t entrant) const {
    return chosen != nullptr ? chosen[line * kept + entrant] : entrant;
  }
  WEIR_INLINE Bits KeyOf(int64_t line, int64_t entrant) const {
    return input.KeyAt(line, PositionOf(line, entrant));
  }

  // The value is read anew, so that it keeps its bits.
  WEIR_INLINE void Emit(int64_t line, int64_t rank, int64_t entrant) const {
    const int64_t offset = results().OffsetOf(line, rank);
    const int64_t position = PositionOf(line, entrant);
    values[offset] = input.CellAt(line, position);
    if (positions != nullptr) positions[offset] = position;
  }
};

}  // namespace weir

#endif  // WEIR_KERNELS_DENSE_SORT_JOB_H_
