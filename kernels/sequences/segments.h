// Reductions over runs of rows, on either device. The inputs are x and the offsets, and the
// attribute is the Reducer. It works in the type that the result computes in.

#ifndef WEIR_KERNELS_SEQUENCES_SEGMENTS_H_
#define WEIR_KERNELS_SEQUENCES_SEGMENTS_H_

#include <cstddef>
#include <memory>

#include "base/op.h"
#include "kernels/specialized/specialized_kernel.h"

namespace weir {

constexpr DType SegmentResultType(Reducer reducer, DType operand) {
  if (reducer == Reducer::kIntegerSum) return DType::kInt64;
  return reducer == Reducer::kMean && !IsFloating(operand) ? DType::kDouble : operand;
}

std::unique_ptr<Kernel> MakeCpuSegments(const KernelSpec& spec);
std::unique_ptr<Kernel> MakeCudaSegments(const KernelSpec& spec, ModuleCache& modules);

Specialization SpecializeSegments(const KernelSpec& spec);

// What a GPU needs for the pieces of long segments.
size_t SegmentStateBytes(Reducer reducer, const Shape& x);

}  // namespace weir

#endif  // WEIR_KERNELS_SEQUENCES_SEGMENTS_H_
