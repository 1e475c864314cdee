#include <cub/device/device_radix_sort.cuh>

#include "kernels/dense/grouping_loops.h"
#include "kernels/for_each.cuh"

namespace weir {

cudaError_t CudaSortIds(cudaStream_t stream, const IdSort& sort, void* scratch,
                        size_t& scratch_bytes) {
  return cub::DeviceRadixSort::SortPairs(scratch, scratch_bytes, sort.keys, sort.sorted_keys,
                                         sort.positions, sort.sorted_positions, sort.count, 0,
                                         sort.bits, stream);
}

WEIR_CUDA_LOOP(LoadIds);
WEIR_CUDA_LOOP(FindGroupOffsets);

}  // namespace weir
