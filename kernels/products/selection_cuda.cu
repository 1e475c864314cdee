#include "kernels/for_each.cuh"
#include "kernels/products/selection_loops.h"

namespace weir {

WEIR_CUDA_LOOP(MarkGroups);

}  // namespace weir
