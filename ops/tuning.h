// The constants by which operators are priced, fused and batched.

#ifndef WEIR_OPS_TUNING_H_
#define WEIR_OPS_TUNING_H_

#include <cstddef>
#include <cstdint>

namespace weir {

// The arithmetic that a GPU does in the time that it moves one byte.
inline constexpr double kFlopsPerByte = 12;
// Every card multiplies 16-bit cells about this much faster than floats, or more.
inline constexpr double kSixteenBitSpeedup = 8;
// Factorisations run this far below the peak of products, and spectral ones iterate besides.
inline constexpr double kSolverPenalty = 10;
inline constexpr double kSpectralPenalty = 20 * kSolverPenalty;
// A GPU's sort moves its cells about this many times.
inline constexpr double kSortPasses = 16;

// Which products are narrow. Every thread of a row repeats the narrow work, so several columns pay
// only while the narrow side stays in registers. These bear on bits.
inline constexpr int64_t kWidestNarrowProduct = 16384;
inline constexpr int64_t kAlwaysNarrow = 3;
inline constexpr int64_t kMostNarrowSideBytes = 1024;

// From this many multiplications, a product with a triangle takes it in panels, which leave out
// most of its zeros. With four, 5/8 of the work is left. These bear on bits.
inline constexpr double kLeastCutTriangle = 1 << 30;
inline constexpr int64_t kTrianglePanels = 4;

// A sparse one-hot matrix is gathered from an identity, which the host makes.
inline constexpr int64_t kMostSparseEyeRows = 1 << 26;

// Binds that are bound by their launches, and so are worth batching.
inline constexpr size_t kSmallBindBytes = size_t{1} << 20;
inline constexpr size_t kMostBatchedParts = 64;

// For the plan alone. A kernel counts the entries before it makes them.
inline constexpr double kGuessedDensity = 0.05;

}  // namespace weir

#endif  // WEIR_OPS_TUNING_H_
