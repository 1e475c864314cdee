#include "kernels/dense/state_loops.h"
#include "kernels/for_each.cuh"

namespace weir {

WEIR_CUDA_LOOP(MergeStates);
WEIR_CUDA_LOOP(AddInto<float>);
WEIR_CUDA_LOOP(AddInto<double>);

}  // namespace weir
