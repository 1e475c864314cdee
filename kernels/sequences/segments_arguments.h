// What the kernels of a segment reduction are launched with. Compiled for the CPU and, as text, by
// NVRTC.

#ifndef WEIR_KERNELS_SEQUENCES_SEGMENTS_ARGUMENTS_H_
#define WEIR_KERNELS_SEQUENCES_SEGMENTS_ARGUMENTS_H_

#include "kernels/sequences/offsets.h"

namespace weir {

inline constexpr int kSegmentWarps = 4;       // In a block.
inline constexpr int kJoinedPieces = 128;     // At once. A power of two.
inline constexpr int kLongestByOneLane = 32;  // Rows.

struct SegmentPiece {
  Segment segment;
  int64_t number;
};

struct SegmentArguments {
  Offsets offsets;
  const void* cells;
  const void* ids;
  const void* weights;
  void* result;
  void* states;          // Two rows for each window.
  SegmentPiece* pieces;  // The one that starts in each window.
  int64_t* first_bad;    // A word for each checker.
  int64_t* verdict;
  int64_t stored_rows, cols, stride;
  int64_t tiles;     // Of columns.
  int64_t checkers;  // The first blocks, which check the offsets and the ids.
  int64_t owners;    // Warps for each tile, with `segments_each` segments each.
  int64_t segments_each;
  int64_t windows;  // Likewise, after the owners. 0 if no segment can have two pieces.
  int64_t span;     // For a join: the pieces that each state stands for so far.
  int64_t is_short;
};

}  // namespace weir

#endif  // WEIR_KERNELS_SEQUENCES_SEGMENTS_ARGUMENTS_H_
