// Runs a fused program's instructions on one tile, a whole array at a time.

#ifndef WEIR_KERNELS_FUSED_CPU_TILE_H_
#define WEIR_KERNELS_FUSED_CPU_TILE_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/types/span.h"
#include "kernels/fused/cpu_reductions.h"
#include "kernels/fused/program.h"

namespace weir {

// Whole rows, or a piece of one row, so its cells are adjacent in memory.
struct Tile {
  int64_t top = 0, left = 0, rows = 0, cols = 0;

  int64_t Count(Extent extent) const {
    return (VariesByRow(extent) ? rows : 1) * (VariesByCol(extent) ? cols : 1);
  }
};

// One thread's buffers.
class TileValues {
 public:
  // `width` is the length of a row in memory, and `largest` the most that a tile holds.
  TileValues(const Program& program, absl::Span<const View> inputs, int64_t width,
             const Tile& largest, const int64_t* scalars = nullptr);

  // What does not vary by row is kept from the last tile, if that had the same columns.
  void Compute(const Tile& tile);

  // An instruction's values, stretched to `extent`. Valid until `slot`, 0 to 2, is used again.
  const void* Get(int instruction, Extent extent, int slot);

  // The same for what a reducer takes in: the product of the operands for kDot. Uses every slot.
  View Reduced(Reducer reducer, const Operands& operands, Extent extent);

  // Room for a state of any reducer for each of the tile's rows.
  void* RowStates();

 private:
  const void* Evaluate(const Instruction& instruction, void* out);
  const void* Load(const Instruction& instruction, void* out) const;
  void LookUp(const Instruction& instruction, void* out) const;
  void CallUser(const Instruction& instruction, void* out) const;
  void Reduce(const Instruction& instruction, void* out);

  const Program& program_;
  const absl::Span<const View> inputs_;
  const int64_t width_;
  const int64_t* const scalars_;
  Tile tile_;
  std::unique_ptr<char[]> memory_;
  std::vector<void*> buffers_;  // One for each instruction, and then the three slots.
  std::vector<const void*> values_;
  // For an instruction that does not vary by row, how many cells of its buffer repeat its values.
  std::vector<int64_t> stretched_;
  std::vector<reducer::Moments<double>> row_states_;  // That is the largest state.
};

}  // namespace weir

#endif  // WEIR_KERNELS_FUSED_CPU_TILE_H_
