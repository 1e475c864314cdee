#include "kernels/dense/indexing_loops.h"
#include "kernels/for_each.cuh"

namespace weir {

WEIR_CUDA_LOOP(FindBadIndex);
WEIR_CUDA_LOOP(ReadBadIndex);
WEIR_CUDA_LOOP(GatherWords<4>);
WEIR_CUDA_LOOP(GatherWords<8>);
WEIR_CUDA_LOOP(GatherWords<16>);
WEIR_CUDA_LOOP(PlaceOnes<float>);
WEIR_CUDA_LOOP(PlaceOnes<double>);
WEIR_CUDA_LOOP(PlaceOnes<int64_t>);

}  // namespace weir
