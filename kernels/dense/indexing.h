// GatherRows and OneHot, which take indices that only the device can check.

#ifndef WEIR_KERNELS_DENSE_INDEXING_H_
#define WEIR_KERNELS_DENSE_INDEXING_H_

#include <memory>

#include "kernels/kernel.h"

namespace weir {

std::unique_ptr<Kernel> MakeIndexing(const KernelSpec& spec);

}  // namespace weir

#endif  // WEIR_KERNELS_DENSE_INDEXING_H_
