#include "kernels/sequences/segments.h"

#include "kernels/dense/indexing.h"
#include "kernels/sequences/offsets_verdict.h"

namespace weir {

SegmentJob::SegmentJob(const KernelSpec& spec)
    : attrs(spec.attrs<SegmentAttrs>()),
      stored(spec.inputs[attrs.stored_input()]),
      stride(spec.StrideOf(attrs.stored_input())),
      x{attrs.gathers ? spec.inputs[SegmentInput::kIds].cells() : stored.rows, stored.cols,
        attrs.reduced},
      offsets(OffsetsOver(x.rows, spec.inputs[SegmentInput::kOffsets])),
      has_weights(spec.inputs.size() > SegmentInput::kWeights) {}

absl::Status SegmentJob::Judge(const Verdict& verdict) const {
  if (verdict[kBadPosition] >= 0) return JudgeOffsets(offsets, verdict);
  return BadIndexError(verdict[kBadOffset], attrs.first_position + x.rows + verdict[kBadPosition],
                       stored.rows);
}

}  // namespace weir
