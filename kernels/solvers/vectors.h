// Scaling a problem before a library sees it, and choosing signs afterwards.

#ifndef WEIR_KERNELS_SOLVERS_VECTORS_H_
#define WEIR_KERNELS_SOLVERS_VECTORS_H_

#include "base/status.h"
#include "kernels/dense/move.h"
#include "kernels/for_each.h"
#include "kernels/solvers/vector_loops.h"

namespace weir {

template <typename T, typename Body>
absl::Status ForEachStrand(const StreamContext& context, const Vectors<T>& vectors,
                           const Body& body) {
  return ForEach(context, vectors.count, vectors.strands(), body, Vectors<T>::kStrandCells);
}

template <typename T>
absl::Status MeasurePeaks(const StreamContext& context, const Vectors<T>& vectors) {
  WEIR_RETURN_IF_ERROR(ZeroBytes(context, vectors.peaks, vectors.count * sizeof(int64_t)));
  return ForEachStrand(context, vectors, FindPeaks<T>{vectors});
}

// Brings each vector's largest magnitude near 1, so that no sum of squares overflows or vanishes.
// The factors are powers of two, which round nothing. Unscale undoes it.
template <typename T>
absl::Status Equilibrate(const StreamContext& context, const Vectors<T>& vectors) {
  WEIR_RETURN_IF_ERROR(MeasurePeaks(context, vectors));
  return ForEachStrand(context, vectors, ScaleToPeaks<T>{vectors});
}

// Fills in `leaders` for FollowLeaders.
template <typename T>
absl::Status ChooseSigns(const StreamContext& context, const Vectors<T>& vectors,
                         int64_t* leaders) {
  WEIR_RETURN_IF_ERROR(MeasurePeaks(context, vectors));
  WEIR_RETURN_IF_ERROR(ZeroBytes(context, leaders, vectors.count * sizeof(int64_t)));
  return ForEachStrand(context, vectors, FindLeaders<T>{vectors, leaders});
}

}  // namespace weir

#endif  // WEIR_KERNELS_SOLVERS_VECTORS_H_
