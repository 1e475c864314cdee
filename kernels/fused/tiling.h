// How a GPU's threads share out a fused program.

#ifndef WEIR_KERNELS_FUSED_TILING_H_
#define WEIR_KERNELS_FUSED_TILING_H_

#include <cstdint>

#include "kernels/fused/program.h"

namespace weir {

// A *group* of threads takes one row of a tile, each thread holding `packs` packs of `pack`
// adjacent cells in registers. A block has as many groups as fit, each of which walks down one of
// the Streams.
struct Tiling {
  // Compiled in. A program has only a few combinations, whatever its sizes.
  int pack = 1;
  int packs = 1;
  int rows_at_once = 1;
  int block = 256;  // The most threads that it is launched with.
  bool is_aligned = true;
  bool is_ragged = false;  // The cells of a flat program end inside a pack.

  // Kernel arguments. A flat program is refolded into rows of one tile, the last of them short.
  int group = 1;
  int64_t tiles = 1;
  int64_t rows = 0;
  int64_t cols = 0;
};

// `is_aligned` says that every full-size operand starts at a multiple of 16 bytes. The program must
// have cells, and be within WidestRowForBlock() if it needs whole rows.
Tiling ChooseTiling(const Program& program, bool is_aligned);

// How the rows are shared out: a *chunk* is the blocks, one for each tile, that take `groups`
// streams.
struct Walk {
  Streams streams;
  int groups = 1;
  int64_t chunks = 1;
};

// `resident_blocks`, which the card runs at once, plays no part if the program has an order.
Walk ChooseWalk(const Program& program, const Tiling& tiling, int64_t resident_blocks);

// The widest row that a warp, or a block, can keep in registers if each cell needs `words` of 32
// bits. 0 if that is too many to be worth it. Beyond a warp, a thread holds whole segments.
int64_t WidestRowForWarp(int words);
int64_t WidestRowForBlock(int words, int pack);

}  // namespace weir

#endif  // WEIR_KERNELS_FUSED_TILING_H_
