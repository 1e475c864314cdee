#include "kernels/dense/indexing_loops.h"
#include "kernels/for_each.cuh"

namespace weir {

WEIR_CUDA_LOOP(FindBadIndex);
WEIR_CUDA_LOOP(ReadBadIndex);
WEIR_CUDA_LOOP(GatherWords<4>);
WEIR_CUDA_LOOP(GatherWords<8>);
WEIR_CUDA_LOOP(GatherWords<16>);
WEIR_CUDA_LOOP(EncodeCells<float>);
WEIR_CUDA_LOOP(EncodePacks<float>);
WEIR_CUDA_LOOP(EncodeCells<double>);
WEIR_CUDA_LOOP(EncodePacks<double>);
WEIR_CUDA_LOOP(EncodeCells<int64_t>);
WEIR_CUDA_LOOP(EncodePacks<int64_t>);

}  // namespace weir
