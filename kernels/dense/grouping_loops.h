// The steps by which a GPU sorts positions by their ids.

#ifndef WEIR_KERNELS_DENSE_GROUPING_LOOPS_H_
#define WEIR_KERNELS_DENSE_GROUPING_LOOPS_H_

#include <cstddef>
#include <cstdint>

#include "kernels/dense/indexing_loops.h"

namespace weir {

struct IdSort {
  uint32_t* keys;
  int32_t* positions;
  uint32_t* sorted_keys;
  int32_t* sorted_positions;
  int count;
  int bits;  // That a key may have.
};

// Stable. With a null `scratch`, it only sets `scratch_bytes`.
cudaError_t CudaSortIds(cudaStream_t stream, const IdSort& sort, void* scratch,
                        size_t& scratch_bytes);

// Over 1 x count, before the sort.
struct LoadIds {
  FindBadIndex check;
  IdSort sort;

  WEIR_INLINE void operator()(int64_t, int64_t i) const {
    check(0, i);
    const int64_t id = check.indices[i];
    sort.keys[i] = check.indices.Allows(id) ? static_cast<uint32_t>(id) : 0;
    sort.positions[i] = static_cast<int32_t>(i);
  }
};

// Over 1 x (groups + 1), after it. Counts the keys below each.
struct FindGroupOffsets {
  IdSort sort;
  int32_t* offsets;

  WEIR_INLINE void operator()(int64_t, int64_t group) const {
    const auto key = static_cast<uint32_t>(group);
    int low = 0;
    for (int high = sort.count; low < high;) {
      const int middle = low + (high - low) / 2;
      if (sort.sorted_keys[middle] < key) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    offsets[group] = low;
  }
};

}  // namespace weir

#endif  // WEIR_KERNELS_DENSE_GROUPING_LOOPS_H_
