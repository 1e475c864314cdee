// Which solves may share a launch.

#ifndef WEIR_KERNELS_SOLVERS_SOLVE_LIMITS_H_
#define WEIR_KERNELS_SOLVERS_SOLVE_LIMITS_H_

#include <cstdint>

#include "weir/types.h"

namespace weir {

// Past these, one multiprocessor is much slower than cuSOLVER is on the whole card.
inline constexpr int64_t kMostBlockSolveRows = 384;
inline constexpr int64_t kMostBlockSolveSides = 1024;
inline constexpr int64_t kMostBlockSolveCells = 5 << 14;  // Of b.

// Whether a GPU gives Solve(a, b) to one thread block, alone and in a batch alike. A batch of any
// others is right too, but solves them in turn.
inline bool IsBatchableSolve(const Shape& b) {
  return b.rows > 0 && b.rows <= kMostBlockSolveRows && b.cols <= kMostBlockSolveSides &&
         b.cells() <= kMostBlockSolveCells;
}

}  // namespace weir

#endif  // WEIR_KERNELS_SOLVERS_SOLVE_LIMITS_H_
