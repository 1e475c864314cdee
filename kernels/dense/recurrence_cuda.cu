#include "kernels/dense/recurrence_loops.h"
#include "kernels/for_each.cuh"

namespace weir {

WEIR_CUDA_LOOP(TakeStretch<GivenSteps<float>>);
WEIR_CUDA_LOOP(TakeStretch<GivenSteps<double>>);
WEIR_CUDA_LOOP(TakeStretch<FoldedSteps>);

}  // namespace weir
