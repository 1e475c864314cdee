// Runs a fused program's instructions on one tile, a whole array at a time.

#ifndef WEIR_KERNELS_FUSED_CPU_TILE_H_
#define WEIR_KERNELS_FUSED_CPU_TILE_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/types/span.h"
#include "kernels/fused/program.h"

namespace weir {

// Small enough for a program's arrays to stay in cache. A longer row is reduced in segments of this
// size, which are merged in sequence, whether one tile holds them all or each has its own.
inline constexpr int64_t kTileCells = 2048;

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

  void Compute(const Tile& tile);

  // An instruction's values, stretched to `extent`. Valid until `slot`, 0 to 2, is used again.
  const void* Get(int instruction, Extent extent, int slot);

  // The same for what a reducer takes in: the product of the operands for kDot. Uses every slot.
  const void* Reduced(Reducer reducer, const Operands& operands, Extent extent);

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
};

// The sealed state of `count` adjacent cells, the first of which has index `first`.
template <typename R, typename T>
typename R::State ReduceRun(const T* cells, int64_t count, int64_t first) {
  constexpr int kWays = 8;  // Independent states, which the compiler turns into vectors.
  typename R::State state = R::Start();
  int64_t done = 0;
  if (count >= 4 * kWays) {
    typename R::State ways[kWays];
    for (auto& way : ways) way = R::Start();
    for (; done + kWays <= count; done += kWays) {
      for (int way = 0; way < kWays; ++way)
        R::Add(ways[way], cells[done + way], first + done + way);
    }
    for (const auto& way : ways) state = R::Merge(state, R::Seal(way));
  }
  typename R::State rest = R::Start();
  for (; done < count; ++done) R::Add(rest, cells[done], first + done);
  return R::Merge(state, R::Seal(rest));
}

// The same for some of a row, from the start of a segment on.
template <typename R, typename T>
typename R::State ReduceRow(const T* cells, int64_t count, int64_t first) {
  typename R::State state = R::Start();
  for (int64_t done = 0; done < count; done += kTileCells) {
    state = R::Merge(state,
                     ReduceRun<R>(cells + done, std::min(count - done, kTileCells), first + done));
  }
  return state;
}

}  // namespace weir

#endif  // WEIR_KERNELS_FUSED_CPU_TILE_H_
