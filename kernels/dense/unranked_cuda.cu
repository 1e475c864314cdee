#include "kernels/dense/unranked_loops.h"
#include "kernels/for_each.cuh"

namespace weir {

WEIR_CUDA_LOOP(FetchChosen<float>);
WEIR_CUDA_LOOP(FetchChosen<double>);

}  // namespace weir
