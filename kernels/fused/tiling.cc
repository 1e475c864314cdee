#include "kernels/fused/tiling.h"

#include <algorithm>
#include <bit>

#include "base/shape.h"

namespace weir {
namespace {

constexpr int kWarp = 32;
constexpr int kMostCellsPerThread = 32;
constexpr int kLargestBlock = 1024;

int PowerOfTwoAtLeast(int64_t value) {
  return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(value)));
}

// What a thread can spare for cells falls as blocks grow: it has 65536 / block registers in all.
int CellsPerThread(int words, int block) {
  const int registers = block <= 256 ? 144 : block == 512 ? 96 : 40;
  return std::min<int>(kMostCellsPerThread, std::bit_floor<unsigned>(registers / words));
}

struct Demands {
  int widest_cell = 0;   // Bytes, among the full-size operands.
  int loaded_bytes = 0;  // For each cell.
  int words = 0;         // Registers for each cell.
  bool stores_cells = false;
  bool reduces_rows = false;
  bool reduces_cols = false;
  bool orders_all = false;
  bool has_setup = false;  // Work that a block does once, before or after its rows.
};

Demands DemandsOf(const Program& program) {
  Demands demands = {.reduces_rows = program.NeedsWholeRows()};
  for (const Instruction& instruction : program.instructions) {
    if (instruction.code != Instruction::Code::kLoad || !VariesByCol(instruction.extent)) continue;
    const int bytes = static_cast<int>(SizeOf(instruction.dtype));
    demands.words += CeilDiv(static_cast<int>(SizeOf(InfoOf(instruction.dtype).compute_type)), 4);
    if (instruction.extent == Extent::kFull) {
      demands.widest_cell = std::max(demands.widest_cell, bytes);
      demands.loaded_bytes += bytes;
    } else {
      demands.has_setup = true;
    }
  }
  for (const Store& store : program.stores) {
    const DType dtype = program.OperandType(store);
    if (!store.reducer.has_value()) {
      if (store.domain != Extent::kFull) continue;
      demands.stores_cells = true;
      demands.widest_cell = std::max(demands.widest_cell, static_cast<int>(SizeOf(dtype)));
    } else if (store.axis == Axis::kEachRow) {
      demands.reduces_rows = true;
    } else {
      demands.has_setup = true;
      demands.orders_all |= store.axis == Axis::kAll && store.is_ordered();
      if (store.axis != Axis::kEachCol) continue;
      demands.reduces_cols = true;
      demands.words += static_cast<int>(StateBytes(*store.reducer, dtype)) / 4;
    }
  }
  demands.words = std::max(demands.words, 1);
  if (demands.widest_cell == 0) demands.widest_cell = 4;
  return demands;
}

// 16 bytes of cells, if the run is whole packs. Small cells can also go in fewer, down to four.
int WidestPack(const Demands& demands, int64_t run) {
  int pack = 16 / demands.widest_cell;
  while (pack > 4 && (run % pack != 0 || pack > CellsPerThread(demands.words, 256))) pack /= 2;
  return run % pack == 0 ? pack : 1;
}

// Groups may have any size, so a block reads whole rows end to end however narrow they are.
void TileCells(const Demands& demands, Tiling& tiling) {
  // Narrow tiles keep the partial sums of columns few.
  const int64_t most = demands.reduces_cols ? 64 : tiling.block;
  const int64_t packs = tiling.cols / tiling.pack;
  tiling.group = static_cast<int>(packs <= most ? packs : packs >= 8 * most ? most : kWarp);
  if (packs > most && packs <= tiling.block && tiling.block % packs < tiling.block / 4) {
    tiling.group = static_cast<int>(packs);
  }
}

// The widest group, of whole warps, whose tiles cover a row with little to spare.
int GroupForTiles(int64_t threads, int block) {
  int group = block;
  while (group > 2 * kWarp && RoundUp<int64_t>(threads, group) > threads + threads / 8) group /= 2;
  return group;
}

// Groups are a power of two or whole warps, for the shuffles.
void TileRows(const Demands& demands, bool whole_rows, Tiling& tiling) {
  const int most = std::max(tiling.pack, CellsPerThread(demands.words, tiling.block));
  // No order of addition has packs of small cells, so those need not come in whole segments.
  const int segment = std::min(SegmentPacks(tiling.pack) * tiling.pack, 16);
  // Several packs a thread mean fewer shuffles, and less repeating of what is done once a row.
  // But a thread that has a row to itself uses only a piece of each sector that it touches.
  const int sharers = !demands.reduces_rows ? kWarp : demands.stores_cells ? 4 : 1;
  const auto share = static_cast<int>(std::min<int64_t>(tiling.cols, 1 << 20));
  int cells = std::min({most, segment, std::max(tiling.pack, PowerOfTwoAtLeast(share) / sharers)});
  // A row that a warp can hold needs no barrier.
  const int group =
      tiling.cols <= int64_t{most} * kWarp ? kWarp : 64 * std::max(demands.widest_cell, 4);
  while (whole_rows && cells < most && int64_t{cells} * group < tiling.cols) cells *= 2;
  if (int64_t{cells} * kWarp < tiling.cols) cells = std::max(cells, segment);
  while (whole_rows && int64_t{cells} * kLargestBlock < tiling.cols) cells *= 2;

  tiling.packs = cells / tiling.pack;
  const auto threads = CeilDiv<int64_t>(tiling.cols, cells);
  if (threads <= kWarp) {
    tiling.group = PowerOfTwoAtLeast(threads);
  } else if (whole_rows || threads <= tiling.block) {
    tiling.group = RoundUp(static_cast<int>(threads), kWarp);
  } else {
    tiling.group = GroupForTiles(threads, tiling.block);
  }
  tiling.block = std::max(tiling.block, PowerOfTwoAtLeast(tiling.group));
  // With this size between the powers of two, at most a third of a warp's cells are padding.
  if (tiling.packs >= 4 && tiling.group <= kWarp &&
      int64_t{cells} / 4 * 3 * tiling.group >= tiling.cols) {
    tiling.packs = tiling.packs / 4 * 3;
  }
  // The fullest threads take so many registers that smaller blocks fill a multiprocessor better.
  // Blocks that have set-up to pay for stay large.
  const bool is_full = tiling.pack * tiling.packs == kMostCellsPerThread;
  if (is_full && tiling.group == kWarp && !demands.has_setup) tiling.block /= 2;
}

}  // namespace

Tiling ChooseTiling(const Program& program, bool is_aligned) {
  const Demands demands = DemandsOf(program);
  Tiling tiling = {.rows = program.rows, .cols = program.cols};
  const bool is_flat = program.IsFlat();
  const int64_t run = is_flat ? program.rows * program.cols : program.cols;
  // Only a reduction would mind what fills up a short last pack.
  const bool may_be_ragged = is_flat && !demands.has_setup;
  tiling.pack =
      program.OrderedPack().value_or(is_aligned ? WidestPack(demands, may_be_ragged ? 0 : run) : 1);
  tiling.is_ragged = run % tiling.pack != 0;
  tiling.is_aligned = is_aligned || tiling.pack == 1;
  if (is_flat) {
    tiling.cols = int64_t{tiling.block} * tiling.pack;
    tiling.rows = CeilDiv(run, tiling.cols);
  }
  if (demands.reduces_rows || demands.orders_all) {
    TileRows(demands, program.NeedsWholeRows(), tiling);
  } else {
    TileCells(demands, tiling);
  }
  const int cells = tiling.pack * tiling.packs;
  tiling.tiles = CeilDiv(tiling.cols, int64_t{cells} * tiling.group);

  // Enough loads in flight to hide the memory's latency, without a long program growing longer.
  constexpr int kBytesInFlight = 128;
  constexpr int kLongestUnrolled = 512;
  // Small cells count as a word each where stores keep the memory busy, or registers are scarce.
  const bool is_lean = !demands.stores_cells && cells * demands.words <= kMostCellsPerThread;
  const int least_bytes = is_lean && demands.loaded_bytes > 0 ? 1 : 4;
  const int for_loads = kBytesInFlight / (cells * std::max(demands.loaded_bytes, least_bytes));
  const int for_length = kLongestUnrolled / (cells * static_cast<int>(program.instructions.size()));
  tiling.rows_at_once =
      static_cast<int>(std::bit_floor<unsigned>(std::clamp(std::min(for_loads, for_length), 1, 8)));
  return tiling;
}

Walk ChooseWalk(const Program& program, const Tiling& tiling, int64_t resident_blocks) {
  // A sum of all cells joins a row's tiles before it joins streams.
  const bool is_alone = tiling.tiles > 1 && DemandsOf(program).orders_all;
  const int groups = is_alone ? 1 : tiling.block / tiling.group;
  if (program.order.has_value()) {
    // A block joins its own streams, which must therefore be a whole branch of the tree.
    const Streams streams = Streams::Of(*program.order, tiling.cols);
    const int64_t count = streams.CountIn(tiling.rows);
    const int used = std::min(static_cast<int>(std::bit_floor<unsigned>(groups)),
                              PowerOfTwoAtLeast(std::min<int64_t>(count, groups)));
    return {streams, used, CeilDiv<int64_t>(count, used)};
  }
  constexpr int64_t kMostBlocks = int64_t{1} << 30;
  const Demands demands = DemandsOf(program);
  const int64_t turns = CeilDiv(tiling.rows, int64_t{groups} * tiling.rows_at_once);
  // Without set-up, short blocks balance best. With it, a few waves of long ones pay for it.
  int64_t most = (demands.has_setup ? 4 * resident_blocks : kMostBlocks) / tiling.tiles;
  if (demands.reduces_cols) {
    // Each chunk leaves a row of partial results to write and read again.
    most = std::min(std::max(resident_blocks / tiling.tiles, std::min(most, tiling.rows / 1024)),
                    tiling.rows / 16);
  }
  const int64_t turns_each = CeilDiv(turns, std::max<int64_t>(most, 1));
  return {{turns_each * tiling.rows_at_once, groups}, groups, CeilDiv(turns, turns_each)};
}

int64_t WidestRowForWarp(int words) {
  const int cells = CellsPerThread(words, 256);
  return cells >= 4 ? int64_t{cells} * kWarp : 0;
}

int64_t WidestRowForBlock(int words, int pack) {
  int64_t widest = WidestRowForWarp(words);
  for (int block = 256; block <= kLargestBlock; block *= 2) {
    const int cells = CellsPerThread(words, block);
    if (cells >= SegmentPacks(pack) * pack) widest = std::max(widest, int64_t{cells} * block);
  }
  return widest;
}

}  // namespace weir
