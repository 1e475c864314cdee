#include "kernels/sequences/offsets_verdict.h"

#include "absl/strings/str_cat.h"

namespace weir {

bool CheckOffsets(const Offsets& offsets, Verdict& verdict) {
  offsets.Report(offsets.FirstBad(0, 1), verdict.data());
  return verdict[kBadPosition] > offsets.segments;
}

absl::Status JudgeOffsets(const Offsets& offsets, const Verdict& verdict) {
  const int64_t position = verdict[kBadPosition];
  if (position > offsets.segments) return absl::OkStatus();
  const int64_t offset = verdict[kBadOffset];
  const auto error = [&](const auto&... problem) {
    return absl::InvalidArgumentError(
        absl::StrCat("offset ", offset, " at position ", position, problem...));
  };
  if (position == 0 && offset != 0) return error(" is the first, and must be 0");
  if (offset < verdict[kOffsetBefore])
    return error(" is less than the one before it, ", verdict[kOffsetBefore]);
  if (offset > offsets.rows) return error(" is past the number of rows, ", offsets.rows);
  return error(" is the last, and must be the number of rows, ", offsets.rows);
}

}  // namespace weir
