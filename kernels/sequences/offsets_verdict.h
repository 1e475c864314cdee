// The host's side of offsets: reading them from a view, and the verdict on them.

#ifndef WEIR_KERNELS_SEQUENCES_OFFSETS_VERDICT_H_
#define WEIR_KERNELS_SEQUENCES_OFFSETS_VERDICT_H_

#include <cstdint>

#include "absl/status/status.h"
#include "kernels/kernel.h"
#include "kernels/sequences/offsets.h"

namespace weir {

inline Offsets OffsetsOver(int64_t rows, const Shape& offsets, const void* words = nullptr) {
  return {words, static_cast<int64_t>(SizeOf(offsets.dtype)), offsets.cells() - 1, rows};
}

// For offsets in host memory. Writes the verdict, and says whether they are good.
bool CheckOffsets(const Offsets& offsets, Verdict& verdict);

// Reads no word of `offsets`.
absl::Status JudgeOffsets(const Offsets& offsets, const Verdict& verdict);

}  // namespace weir

#endif  // WEIR_KERNELS_SEQUENCES_OFFSETS_VERDICT_H_
