// Cell-wise operators and casts over arrays, in vector instructions. A result's bits depend on its
// own operands alone, and not on where it lies or on its neighbours.

#ifndef WEIR_KERNELS_FUSED_CPU_CELLS_H_
#define WEIR_KERNELS_FUSED_CPU_CELLS_H_

#include <array>
#include <cstdint>

#include "base/op.h"
#include "weir/types.h"

namespace weir {

// The first operand stands in for those that the operator lacks. `out` overlaps none of them.
void ApplyCellOp(CellOp op, DType dtype, const std::array<const void*, 3>& operands, int64_t count,
                 void* out);

void CastCells(DType from, const void* cells, int64_t count, DType to, void* out);

}  // namespace weir

#endif  // WEIR_KERNELS_FUSED_CPU_CELLS_H_
