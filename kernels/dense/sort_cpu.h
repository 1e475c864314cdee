// Sorting and selecting on the CPU, by Highway's vector quicksort.

#ifndef WEIR_KERNELS_DENSE_SORT_CPU_H_
#define WEIR_KERNELS_DENSE_SORT_CPU_H_

#include <cstddef>
#include <cstdint>

#include "kernels/dense/sort_job.h"

namespace weir {

inline constexpr size_t kCpuSortBytesPerCell = 16;

// The workspace has `room` cells for each line, which is all of them or more than are kept. For
// unsigned words of 1, 2, 4 and 8 bytes.
template <typename Bits>
void SortOnCpu(const SortJob<Bits>& job, int64_t room, void* workspace);

// The largest cells of each line, in any order, with NaN above all. For float and double. The
// workspace is as large as the input.
template <typename T>
void SelectOnCpu(const Lines& lines, const Lines& kept, const T* from, T* to, void* workspace);

}  // namespace weir

#endif  // WEIR_KERNELS_DENSE_SORT_CPU_H_
