// Reducing arrays on the CPU, in vector instructions.

#ifndef WEIR_KERNELS_FUSED_CPU_REDUCTIONS_H_
#define WEIR_KERNELS_FUSED_CPU_REDUCTIONS_H_

#include <cstdint>

#include "base/op.h"
#include "weir/types.h"

namespace weir {

// Small enough for a program's arrays to stay in cache. A longer row is reduced in segments of this
// size, which are merged in sequence, whether one tile holds them all or each has its own.
inline constexpr int64_t kTileCells = 2048;
// The cells of a shorter row are added one by one.
inline constexpr int64_t kLeastVectorRow = 32;

// Writes the sealed state of each of `cells`' rows, which may be those of wider ones from the start
// of a segment on. The first cell of each has the index `first`.
void ReduceRows(Reducer reducer, const View& cells, int64_t first, void* states);

// Adds each column, from the top, to its state. The first row has the index `first`.
void AddToColumns(Reducer reducer, const View& cells, int64_t first, void* states);

// ReduceRows() for one row.
template <typename R, typename T>
typename R::State ReduceRow(Reducer reducer, const T* cells, int64_t count, int64_t first) {
  typename R::State state;
  ReduceRows(reducer, {{1, count, kDTypeOf<T>}, const_cast<T*>(cells)}, first, &state);
  return state;
}

}  // namespace weir

#endif  // WEIR_KERNELS_FUSED_CPU_REDUCTIONS_H_
