#include "kernels/dense/draws.h"
#include "kernels/for_each.cuh"

namespace weir {

WEIR_CUDA_LOOP(DrawPairs<float>);
WEIR_CUDA_LOOP(DrawPairs<double>);

}  // namespace weir
