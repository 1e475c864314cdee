#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

#include "kernels/anchor.cuh"
#include "kernels/sparse/primitives_cuda.h"

namespace weir {

cudaError_t CudaSumsBefore(cudaStream_t stream, void* scratch, size_t& scratch_bytes,
                           int64_t* counts, int64_t size) {
  return cub::DeviceScan::ExclusiveSum(scratch, scratch_bytes, counts, size, stream);
}

cudaError_t CudaSortPairs(cudaStream_t stream, void* scratch, size_t& scratch_bytes, int64_t*& keys,
                          int64_t*& values, int64_t size, int bits) {
  cub::DoubleBuffer<int64_t> key_arrays(keys, keys + size);
  cub::DoubleBuffer<int64_t> value_arrays(values, values + size);
  const cudaError_t error = cub::DeviceRadixSort::SortPairs(scratch, scratch_bytes, key_arrays,
                                                            value_arrays, size, 0, bits, stream);
  keys = key_arrays.Current();
  values = value_arrays.Current();
  return error;
}

}  // namespace weir
