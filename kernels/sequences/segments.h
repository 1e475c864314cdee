// Reductions over runs of rows, on either device. The inputs are x and the offsets. *Bags* never
// store x: they have ids in its place, and then a table and perhaps a weight for each id. A
// segment's rows are taken in an order that depends only on its length and the width.

#ifndef WEIR_KERNELS_SEQUENCES_SEGMENTS_H_
#define WEIR_KERNELS_SEQUENCES_SEGMENTS_H_

#include <cstddef>
#include <memory>

#include "base/op.h"
#include "kernels/sequences/offsets.h"
#include "kernels/specialized/specialized_kernel.h"

namespace weir {

struct SegmentInput {
  enum : uint8_t { kRows, kOffsets, kTable, kWeights, kIds = kRows };
};

// A stored cell is cast to `weighted`, multiplied by any weight, and cast to `reduced`.
struct [[gnu::packed]] SegmentAttrs {
  size_t stored_input() const { return gathers ? SegmentInput::kTable : SegmentInput::kRows; }

  Reducer reducer;
  DType weighted, reduced;
  int64_t width;  // Which decides the order. It is that of all the columns, if these are only some.
  bool gathers = false;
  int64_t first_position = 0;  // Of the first id, among all of them.
};

constexpr DType SegmentResultType(Reducer reducer, DType operand) {
  if (reducer == Reducer::kIntegerSum) return DType::kInt64;
  return reducer == Reducer::kMean && !IsFloating(operand) ? DType::kDouble : operand;
}

// What both devices' kernels know from their spec. The verdict is that on offsets, except that a
// bad id has a negative position, which counts from the end of the ids.
struct SegmentJob {
  explicit SegmentJob(const KernelSpec& spec);
  absl::Status Judge(const Verdict& verdict) const;

  SegmentAttrs attrs;
  Shape stored;
  int64_t stride;
  Shape x;
  Offsets offsets;  // Without their words.
  bool has_weights;
};

std::unique_ptr<Kernel> MakeCpuSegments(const KernelSpec& spec);
std::unique_ptr<Kernel> MakeCudaSegments(const KernelSpec& spec, ModuleCache& modules);

Specialization SpecializeSegments(const KernelSpec& spec);

// What a GPU needs for the pieces of long segments.
size_t SegmentStateBytes(const SegmentAttrs& attrs, const Shape& x);

}  // namespace weir

#endif  // WEIR_KERNELS_SEQUENCES_SEGMENTS_H_
