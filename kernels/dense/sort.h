// Sort and TopK, on either device.

#ifndef WEIR_KERNELS_DENSE_SORT_H_
#define WEIR_KERNELS_DENSE_SORT_H_

#include <memory>

#include "kernels/kernel.h"

namespace weir {

struct SortAttrs {
  Axis axis;
  bool is_descending;
};

std::unique_ptr<Kernel> MakeSort(const KernelSpec& spec);

}  // namespace weir

#endif  // WEIR_KERNELS_DENSE_SORT_H_
