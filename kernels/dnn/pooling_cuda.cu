#include "kernels/dnn/pooling_loops.h"
#include "kernels/for_each.cuh"

namespace weir {

WEIR_CUDA_LOOP(FindLargest<float>);
WEIR_CUDA_LOOP(FindLargest<double>);
WEIR_CUDA_LOOP(AverageWindows<float>);
WEIR_CUDA_LOOP(AverageWindows<double>);
WEIR_CUDA_LOOP(GatherGradients<float>);
WEIR_CUDA_LOOP(GatherGradients<double>);

}  // namespace weir
