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
WEIR_CUDA_LOOP(EncodeCells<uint8_t>);
WEIR_CUDA_LOOP(EncodePacks<uint8_t>);
WEIR_CUDA_LOOP(EncodeCells<uint16_t>);
WEIR_CUDA_LOOP(EncodePacks<uint16_t>);
WEIR_CUDA_LOOP(EncodeCells<uint32_t>);
WEIR_CUDA_LOOP(EncodePacks<uint32_t>);
WEIR_CUDA_LOOP(EncodeCells<uint64_t>);
WEIR_CUDA_LOOP(EncodePacks<uint64_t>);

}  // namespace weir
