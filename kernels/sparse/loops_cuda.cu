#include "kernels/for_each.cuh"
#include "kernels/sparse/product_loop.h"
#include "kernels/sparse/structure_loops.h"

namespace weir {

WEIR_CUDA_LOOP(CountUnits<RowRuns>);
WEIR_CUDA_LOOP(EmitUnits<RowRuns>);
WEIR_CUDA_LOOP(CountUnits<NonZeroCells>);
WEIR_CUDA_LOOP(EmitUnits<NonZeroCells>);
WEIR_CUDA_LOOP(CountUnits<PatternUnion>);
WEIR_CUDA_LOOP(EmitUnits<PatternUnion>);
WEIR_CUDA_LOOP(ReportTotal);
WEIR_CUDA_LOOP(ScatterEntries);
WEIR_CUDA_LOOP(KeyByColumn);
WEIR_CUDA_LOOP(PlaceTransposed);
WEIR_CUDA_LOOP(FindFaults);
WEIR_CUDA_LOOP(MultiplyRows<float>);
WEIR_CUDA_LOOP(MultiplyRows<double>);
WEIR_CUDA_LOOP(CopyOffsets);

}  // namespace weir
