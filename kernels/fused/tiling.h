// How a GPU's threads share out a fused program.

#ifndef WEIR_KERNELS_FUSED_TILING_H_
#define WEIR_KERNELS_FUSED_TILING_H_

#include <cstdint>

#include "kernels/fused/program.h"

namespace weir {

// A *group* of threads takes one row of a tile, each thread holding `packs` packs of `pack`
// adjacent cells in registers. A block has as many groups as fit, and walks down its tile with a
// stride.
struct Tiling {
  // Compiled in. A program has only a few combinations, whatever its sizes.
  int pack = 1;
  int packs = 1;
  int rows_at_once = 1;
  int block = 256;

  // Kernel arguments. A flat program is refolded into rows of one tile, the last of them short.
  int group = 1;
  int64_t tiles = 1;
  int64_t rows = 0;
  int64_t cols = 0;

  int64_t rows_per_turn() const { return int64_t{block / group} * rows_at_once; }
};

// `is_aligned` says that every full-size operand starts at a multiple of 16 bytes. The program must
// have cells, and be within WidestRowForBlock() if it needs whole rows.
Tiling ChooseTiling(const Program& program, bool is_aligned);

// How many blocks share each tile, given how many the card runs at once.
int64_t ChooseChunks(const Program& program, const Tiling& tiling, int64_t resident_blocks);

// The widest row that a warp, or a block, can keep in registers if each cell needs `words` of 32
// bits. 0 if that is too many to be worth it.
int64_t WidestRowForWarp(int words);
int64_t WidestRowForBlock(int words);

}  // namespace weir

#endif  // WEIR_KERNELS_FUSED_TILING_H_
