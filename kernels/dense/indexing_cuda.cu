#include "kernels/dense/indexing_loops.h"
#include "kernels/for_each.cuh"

namespace weir {

WEIR_CUDA_LOOP(FindBadIndex);
WEIR_CUDA_LOOP(ReadBadIndex);
WEIR_CUDA_LOOP(GatherWords<uint8_t>);
WEIR_CUDA_LOOP(GatherWords<uint16_t>);
WEIR_CUDA_LOOP(GatherWords<uint32_t>);
WEIR_CUDA_LOOP(GatherWords<uint64_t>);
WEIR_CUDA_LOOP(GatherWords<uint4>);
WEIR_CUDA_LOOP(ReverseWords<uint8_t>);
WEIR_CUDA_LOOP(ReverseWords<uint16_t>);
WEIR_CUDA_LOOP(ReverseWords<uint32_t>);
WEIR_CUDA_LOOP(ReverseWords<uint64_t>);
WEIR_CUDA_LOOP(ReverseWords<uint4>);
WEIR_CUDA_LOOP(EncodeCells<float>);
WEIR_CUDA_LOOP(EncodePacks<float>);
WEIR_CUDA_LOOP(EncodeCells<double>);
WEIR_CUDA_LOOP(EncodePacks<double>);
WEIR_CUDA_LOOP(EncodeCells<int64_t>);
WEIR_CUDA_LOOP(EncodePacks<int64_t>);

}  // namespace weir
