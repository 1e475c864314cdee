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

// How much of each line is in use, where only a GPU knows: a cell for every 2^shift of `*count`.
struct UsedLength {
  // Any garbage within the first `kept` cells is among the kept.
  WEIR_INLINE int64_t Of(int64_t length, int64_t kept) const {
    if (count == nullptr) return length;
    const int64_t used = (int64_t{*count} + (int64_t{1} << shift) - 1) >> shift;
    return scalar::Minimum(length, scalar::Maximum(used, kept));
  }

  const uint32_t* count = nullptr;  // Null if all of it is.
  int shift = 0;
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

// For lines whose cells were picked out of longer ones, in order. The arrays are on a GPU.
struct Origins {
  WEIR_INLINE int64_t Of(int64_t line, int64_t position) const {
    if (groups != nullptr) {
      const int64_t group = groups[line * chosen + (position >> shift)];
      position = group << shift | (position & ((1 << shift) - 1));
    }
    return list != nullptr && int64_t{*listed} < unlisted ? list[position] : position;
  }

  // If set, each line is `chosen` groups of 2^shift places.
  const uint32_t* groups = nullptr;
  int64_t chosen = 0;
  int shift = 0;
  // If set, it has the position of each place, unless all of a line's `unlisted` are `listed`.
  const uint32_t* list = nullptr;
  const uint32_t* listed = nullptr;
  int64_t unlisted = 0;
  bool are_columns = false;  // So the results are, however the picked cells lie.
};

// Ranks the cells of each line by key and then by position, and keeps the first `kept`.
template <typename Bits>
struct SortJob {
  RankedLines<Bits> input;
  int64_t kept = 0;
  Bits* values = nullptr;
  int64_t* positions = nullptr;  // Null if they are not wanted.
  // If set, only these take part: for each line, the `kept` positions that win, in ascending order.
  uint32_t* chosen = nullptr;
  Origins origins = {};

  WEIR_INLINE Lines results() const {
    return {input.lines.count, kept, input.lines.interleaved || origins.are_columns};
  }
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
    if (positions != nullptr) positions[offset] = origins.Of(line, position);
  }
};

}  // namespace weir

#endif  // WEIR_KERNELS_DENSE_SORT_JOB_H_
