#include <algorithm>

#include "kernels/dense/move_cuda.h"
#include "kernels/launch.cuh"
#include "kernels/words.h"

namespace weir {
namespace {

// cudaMemcpy2D is many times slower on narrow runs, and limits the pitch to 2 GiB.
template <typename Word>
__global__ void CopyRuns(Word* to, int64_t to_pitch, const Word* from, int64_t from_pitch,
                         int64_t run, int64_t count) {
  for (int64_t i = GridThread(); i < count; i += GridThreads()) {
    const int64_t row = i / run;
    const int64_t col = i - row * run;
    to[row * to_pitch + col] = from[row * from_pitch + col];
  }
}

template <typename Word>
cudaError_t LaunchCopyRuns(cudaStream_t stream, void* to, size_t to_pitch, const void* from,
                           size_t from_pitch, size_t run_bytes, int64_t rows) {
  const int64_t run = run_bytes / sizeof(Word);
  return Launch(stream, CopyRuns<Word>, BlocksFor(run * rows), kThreads, static_cast<Word*>(to),
                to_pitch / sizeof(Word), static_cast<const Word*>(from), from_pitch / sizeof(Word),
                run, run * rows);
}

constexpr int kTile = 32;

template <typename Cell>
__global__ void TransposeTiles(Cell* to, const Cell* from, int64_t rows, int64_t cols,
                               int64_t tiles_across, int64_t tiles) {
  __shared__ Cell tile[kTile][kTile + 1];
  const int x = threadIdx.x % kTile;
  for (int64_t index = blockIdx.x; index < tiles; index += gridDim.x) {
    const int64_t top = index / tiles_across * kTile;
    const int64_t left = index % tiles_across * kTile;
    for (int y = threadIdx.x / kTile; y < kTile; y += kThreads / kTile) {
      if (top + y < rows && left + x < cols) tile[y][x] = from[(top + y) * cols + left + x];
    }
    __syncthreads();
    for (int y = threadIdx.x / kTile; y < kTile; y += kThreads / kTile) {
      if (left + y < cols && top + x < rows) to[(left + y) * rows + top + x] = tile[x][y];
    }
    __syncthreads();
  }
}

template <typename Cell>
cudaError_t LaunchTranspose(cudaStream_t stream, void* to, const void* from, int64_t rows,
                            int64_t cols) {
  const int64_t tiles_across = (cols + kTile - 1) / kTile;
  const int64_t tiles = (rows + kTile - 1) / kTile * tiles_across;
  return Launch(stream, TransposeTiles<Cell>, BlocksFor(tiles, 1), kThreads, static_cast<Cell*>(to),
                static_cast<const Cell*>(from), rows, cols, tiles_across, tiles);
}

template <typename Cell>
__global__ void MoveEach(const __grid_constant__ Table<Move> table) {
  const Move& move = table.items[blockIdx.y];
  const unsigned rows = move.rows;
  const unsigned cols = move.cols;
  for (unsigned i = GridThread(); i < rows * cols; i += GridThreads()) {
    const unsigned row = i / cols;
    const unsigned col = i - row * cols;
    static_cast<Cell*>(move.to)[row * move.to_cols + col] =
        static_cast<const Cell*>(move.from)[move.is_transposed ? col * rows + row : i];
  }
}

template <typename Cell>
cudaError_t LaunchMoves(cudaStream_t stream, dim3 grid, const Table<Move>& table) {
  return Launch(stream, MoveEach<Cell>, grid, kThreads, table);
}

}  // namespace

cudaError_t CudaMoveAll(cudaStream_t stream, const Move* moves, size_t count, size_t cell_bytes) {
  const auto launch =
      WithWord<8>(cell_bytes, [](auto word) { return &LaunchMoves<decltype(word)>; });
  return ForEachTable(moves, count, [&](const Table<Move>& table, unsigned size) {
    int64_t most = 0;
    for (unsigned i = 0; i < size; ++i)
      most = std::max(most, table.items[i].rows * table.items[i].cols);
    return launch(stream, dim3(BlocksFor(most, 8 * kThreads), size), table);
  });
}

cudaError_t CudaCopyRuns(cudaStream_t stream, void* to, size_t to_pitch, const void* from,
                         size_t from_pitch, size_t run_bytes, int64_t rows) {
  if (run_bytes == 0 || rows == 0) return cudaSuccess;
  if (rows == 1 || (to_pitch == run_bytes && from_pitch == run_bytes)) {
    return CopyOnDevice(stream, to, from, run_bytes * rows);
  }
  const size_t all = reinterpret_cast<uintptr_t>(to) | reinterpret_cast<uintptr_t>(from) |
                     to_pitch | from_pitch | run_bytes;
  const auto launch = WithWord<16>(all, [](auto word) { return &LaunchCopyRuns<decltype(word)>; });
  return launch(stream, to, to_pitch, from, from_pitch, run_bytes, rows);
}

cudaError_t CudaTranspose(cudaStream_t stream, void* to, const void* from, int64_t rows,
                          int64_t cols, size_t cell_bytes) {
  if (rows <= 1 || cols <= 1)
    return CudaCopyRuns(stream, to, 0, from, 0, rows * cols * cell_bytes, 1);
  const auto launch =
      WithWord<8>(cell_bytes, [](auto word) { return &LaunchTranspose<decltype(word)>; });
  return launch(stream, to, from, rows, cols);
}

}  // namespace weir
