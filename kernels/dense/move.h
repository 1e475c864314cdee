// Operators that only move cells, on either device.

#ifndef WEIR_KERNELS_DENSE_MOVE_H_
#define WEIR_KERNELS_DENSE_MOVE_H_

#include <cstdint>
#include <vector>

#include "kernels/dense/attrs.h"
#include "kernels/dense/move_cuda.h"
#include "kernels/kernel.h"

namespace weir {

// A position in a matrix.
struct Corner {
  const View& matrix;
  int64_t row = 0;
  int64_t col = 0;
};

// Building blocks, for other kernels too.
absl::Status CopyRectangle(const StreamContext& context, Corner to, Corner from, int64_t rows,
                           int64_t cols);
absl::Status TransposeInto(const StreamContext& context, void* to, const View& from);
absl::Status MoveAll(const StreamContext& context, absl::Span<const Move> moves, size_t cell_bytes);
// Adds the moves that make up a bind.
void AddBindMoves(BindLayout layout, absl::Span<const View> parts, const View& whole,
                  std::vector<Move>& moves);
absl::Status ZeroBytes(const StreamContext& context, void* to, size_t bytes);

absl::Status RunSlice(Offset offset, const StreamContext& context, const KernelArgs& args);
absl::Status RunReshape(const StreamContext& context, const KernelArgs& args);
absl::Status RunTranspose(const StreamContext& context, const KernelArgs& args);
absl::Status RunBind(BindLayout layout, const StreamContext& context, const KernelArgs& args);
absl::Status RunReplaceSlice(Offset offset, const StreamContext& context, const KernelArgs& args);
absl::Status RunDiag(const StreamContext& context, const KernelArgs& args);

}  // namespace weir

#endif  // WEIR_KERNELS_DENSE_MOVE_H_
