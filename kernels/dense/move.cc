#include "kernels/dense/move.h"

#include <algorithm>
#include <cstring>

#include "async/parallel.h"
#include "base/shape.h"
#include "base/status.h"
#include "device/cuda/cuda_status.h"
#include "device/cuda/launching.h"
#include "kernels/dense/move_cuda.h"
#include "kernels/words.h"

namespace weir {
namespace {

constexpr int64_t kGrainBytes = 1 << 18;

char* AddressOf(Corner corner) {
  return static_cast<char*>(corner.matrix.data) +
         (corner.row * corner.matrix.cols + corner.col) * SizeOf(corner.matrix.dtype);
}

template <typename T>
void CpuTranspose(T* to, const T* from, int64_t rows, int64_t cols) {
  // A tile's rows stay in the cache, unless their length puts them all in a few of its sets.
  const bool do_rows_collide = cols * sizeof(T) % 512 == 0;
  const int64_t height = std::min<int64_t>(do_rows_collide ? 8 : 256, rows + 1);
  const int64_t width = std::min<int64_t>(do_rows_collide ? 64 : 256, cols + 1);
  const int64_t tiles_down = CeilDiv(rows, height);
  const auto grain = CeilDiv<int64_t>(kGrainBytes, height * width * sizeof(T));
  ParallelFor(tiles_down * CeilDiv(cols, width), grain, [=](int64_t begin, int64_t end) {
    for (int64_t tile = begin; tile < end; ++tile) {
      const int64_t top = tile % tiles_down * height;
      const int64_t left = tile / tiles_down * width;
      const int64_t count = std::min(height, rows - top);
      for (int64_t col = left; col < std::min(left + width, cols); ++col) {
        const T* source = from + top * cols + col;
        for (T *target = to + col * rows + top, *const stop = target + count; target < stop;
             source += cols)
          *target++ = *source;
      }
    }
  });
}

// The run and the pitches are in bytes.
absl::Status CopyRuns(const StreamContext& context, char* target, size_t to_pitch,
                      const char* source, size_t from_pitch, size_t run, int64_t rows) {
  if (rows == 0 || run == 0) return absl::OkStatus();
  if (context.stream != nullptr) {
    return ToStatus(CudaCopyRuns(context.stream, target, to_pitch, source, from_pitch, run, rows),
                    "copying cells");
  }
  if (to_pitch == run && from_pitch == run) {
    ParallelCopy(target, source, run * rows);
  } else {
    ParallelFor(rows, CeilDiv(kGrainBytes, static_cast<int64_t>(run)),
                [&](int64_t begin, int64_t end) {
                  for (int64_t row = begin; row < end; ++row) {
                    std::memcpy(target + row * to_pitch, source + row * from_pitch, run);
                  }
                });
  }
  return absl::OkStatus();
}

absl::Status TransposeCells(const StreamContext& context, void* to, const void* from, int64_t rows,
                            int64_t cols, size_t cell_bytes) {
  if (context.stream != nullptr)
    return ToStatus(CudaTranspose(context.stream, to, from, rows, cols, cell_bytes), "transposing");
  WithWord<8>(cell_bytes, [&]<typename Word>(Word) {
    CpuTranspose(static_cast<Word*>(to), static_cast<const Word*>(from), rows, cols);
  });
  return absl::OkStatus();
}

}  // namespace

absl::Status CopyRectangle(const StreamContext& context, Corner to, Corner from, int64_t rows,
                           int64_t cols) {
  if (rows == 0 || cols == 0) return absl::OkStatus();
  const size_t cell = SizeOf(to.matrix.dtype);
  return CopyRuns(context, AddressOf(to), to.matrix.cols * cell, AddressOf(from),
                  from.matrix.cols * cell, cols * cell, rows);
}

absl::Status TransposeInto(const StreamContext& context, void* to, const View& from) {
  return TransposeCells(context, to, from.data, from.rows, from.cols, SizeOf(from.dtype));
}

absl::Status MoveAll(const StreamContext& context, absl::Span<const Move> moves,
                     size_t cell_bytes) {
  constexpr int64_t kMostCellsShared = 1 << 19;  // A larger move is worth a launch of its own.
  std::vector<Move> small;
  for (const Move& move : moves) {
    if (context.stream != nullptr && move.rows * move.cols <= kMostCellsShared) {
      if (move.rows * move.cols > 0) small.push_back(move);
      continue;
    }
    const size_t run = move.cols * cell_bytes;
    WEIR_RETURN_IF_ERROR(
        move.is_transposed
            ? TransposeCells(context, move.to, move.from, move.cols, move.rows, cell_bytes)
            : CopyRuns(context, static_cast<char*>(move.to), move.to_cols * cell_bytes,
                       static_cast<const char*>(move.from), run, run, move.rows));
  }
  return ToStatus(CudaMoveAll(context.stream, small.data(), small.size(), cell_bytes),
                  "copying cells");
}

void AddBindMoves(BindLayout layout, absl::Span<const View> parts, const View& whole,
                  std::vector<Move>& moves) {
  Corner next = {whole};
  for (size_t i = 0; i < parts.size(); ++i) {
    const View& part = parts[i];
    moves.push_back({AddressOf(next), whole.cols, part.data, part.rows, part.cols});
    next.col += part.cols;
    if (layout == BindLayout::kRows || (layout == BindLayout::kBlocks && i == 1)) {
      next.row += part.rows;
      next.col = 0;
    }
  }
}

absl::Status ZeroBytes(const StreamContext& context, void* to, size_t bytes) {
  if (bytes == 0) return absl::OkStatus();
  if (context.stream != nullptr)
    return ToStatus(ZeroOnDevice(context.stream, to, bytes), "cudaMemset");
  std::memset(to, 0, bytes);
  return absl::OkStatus();
}

absl::Status RunSlice(Offset offset, const StreamContext& context, const KernelArgs& args) {
  const View& out = args.outputs[0];
  return CopyRectangle(context, {out}, {args.inputs[0], offset.top, offset.left}, out.rows,
                       out.cols);
}

absl::Status RunReshape(const StreamContext& context, const KernelArgs& args) {
  const View& out = args.outputs[0];
  return CopyRectangle(context, {out}, {View{Shape(out), args.inputs[0].data}}, out.rows, out.cols);
}

absl::Status RunTranspose(const StreamContext& context, const KernelArgs& args) {
  return TransposeInto(context, args.outputs[0].data, args.inputs[0]);
}

absl::Status RunBind(BindLayout layout, const StreamContext& context, const KernelArgs& args) {
  std::vector<Move> moves;
  AddBindMoves(layout, args.inputs, args.outputs[0], moves);
  return MoveAll(context, moves, SizeOf(args.outputs[0].dtype));
}

absl::Status RunReplaceSlice(Offset offset, const StreamContext& context, const KernelArgs& args) {
  const View& out = args.outputs[0];
  const View& patch = args.inputs[1];
  WEIR_RETURN_IF_ERROR(CopyRectangle(context, {out}, {args.inputs[0]}, out.rows, out.cols));
  return CopyRectangle(context, {out, offset.top, offset.left}, {patch}, patch.rows, patch.cols);
}

// A diagonal is the first column of the same cells, read with rows that are one longer.
absl::Status RunDiag(const StreamContext& context, const KernelArgs& args) {
  View to = args.outputs[0];
  View from = args.inputs[0];
  if (from.rows == 1 || from.cols == 1) {
    WEIR_RETURN_IF_ERROR(ZeroBytes(context, to.data, to.bytes()));
    from.cols = 1;
    ++to.cols;
  } else {
    ++from.cols;
  }
  return CopyRectangle(context, {to}, {from}, to.rows, 1);
}

}  // namespace weir
