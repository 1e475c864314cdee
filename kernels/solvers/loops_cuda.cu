#include "kernels/for_each.cuh"
#include "kernels/solvers/cholesky_loops.h"
#include "kernels/solvers/factor_loops.h"
#include "kernels/solvers/lu_steps.h"
#include "kernels/solvers/triangle_loops.h"
#include "kernels/solvers/trsm_loops.h"
#include "kernels/solvers/vector_loops.h"

namespace weir {

#define WEIR_FLOATING_LOOP(Body) \
  WEIR_CUDA_LOOP(Body<float>);   \
  WEIR_CUDA_LOOP(Body<double>)

WEIR_FLOATING_LOOP(FlagNonFinite);
WEIR_FLOATING_LOOP(TakeLuStep);
WEIR_CUDA_LOOP(TraceRows);
WEIR_FLOATING_LOOP(CopyLower);
WEIR_FLOATING_LOOP(CheckTriangle);
WEIR_FLOATING_LOOP(RescueSides);
WEIR_FLOATING_LOOP(MeasureDiagonal);
WEIR_FLOATING_LOOP(LoadBordered);
WEIR_FLOATING_LOOP(FindBadMinor);
WEIR_FLOATING_LOOP(StoreFactor);
WEIR_FLOATING_LOOP(BeginRankTest);
WEIR_FLOATING_LOOP(EndRankTest);
WEIR_FLOATING_LOOP(FindPeaks);
WEIR_FLOATING_LOOP(ScaleToPeaks);
WEIR_FLOATING_LOOP(Unscale);
WEIR_FLOATING_LOOP(FindLeaders);
WEIR_FLOATING_LOOP(FollowLeaders);
WEIR_FLOATING_LOOP(StoreR);
WEIR_FLOATING_LOOP(StoreLogDet);

}  // namespace weir
