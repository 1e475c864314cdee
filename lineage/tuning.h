// The constants that decide which matrices count as parts, and which invite algebra. They bear on
// keys, and so on bits.

#ifndef WEIR_LINEAGE_TUNING_H_
#define WEIR_LINEAGE_TUNING_H_

#include <cstddef>
#include <cstdint>

namespace weir {

// An operator may run once for each part if they are few, or if each is worth a launch.
inline constexpr int kFewParts = 8;
inline constexpr int kManyParts = 64;
inline constexpr size_t kFairPartBytes = size_t{256} << 10;
inline constexpr size_t kLargePartBytes = size_t{16} << 20;

// What is seen through is never computed, so a loop over binds must now and then take one whole.
// It does so at a bind, which is likely to be the loop's state.
inline constexpr int kDeepestBind = 12;
inline constexpr int kDeepestParts = 24;

// Appends are folded into runs as a counter in base 4 carries, except for the first few.
inline constexpr int64_t kRunBase = 4;
inline constexpr int64_t kFirstRun = 16;

// A matrix that takes fewer multiplications, and has fewer cells, costs less than the search for a
// way round it.
inline constexpr double kLeastAvoidedProduct = 1 << 17;
inline constexpr double kLeastAvoidedCells = 1 << 14;
// A product whose operands are more than this many times its size, as X'X's are, is kept whole. So
// a request that could have found a product in the cache reads at most this many times as much.
inline constexpr double kKeptShrinking = 8;
// A diagonal is found again by recursion, through at most this many sums and multiples.
inline constexpr int kDeepestDiagonal = 8;

}  // namespace weir

#endif  // WEIR_LINEAGE_TUNING_H_
