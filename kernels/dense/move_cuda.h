// Moving cells on a GPU. Cells are 1, 2, 4 or 8 bytes, and sizes may be 0.

#ifndef WEIR_KERNELS_DENSE_MOVE_CUDA_H_
#define WEIR_KERNELS_DENSE_MOVE_CUDA_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

namespace weir {

// Cells that go from `from`, where they are contiguous, into rows x cols of a wider matrix.
struct Move {
  void* to;
  int64_t to_cols;
  const void* from;
  int64_t rows, cols;
  bool is_transposed = false;  // `from` is cols x rows. Then `to_cols` must be `cols`.
};

// A launch for every few dozen moves, each of fewer than 2^31 cells.
cudaError_t CudaMoveAll(cudaStream_t stream, const Move* moves, size_t count, size_t cell_bytes);

// Copies `rows` runs of `run_bytes`. The pitches are the bytes from one run to the next.
cudaError_t CudaCopyRuns(cudaStream_t stream, void* to, size_t to_pitch, const void* from,
                         size_t from_pitch, size_t run_bytes, int64_t rows);

// `from` is rows x cols, and `to` is cols x rows.
cudaError_t CudaTranspose(cudaStream_t stream, void* to, const void* from, int64_t rows,
                          int64_t cols, size_t cell_bytes);

}  // namespace weir

#endif  // WEIR_KERNELS_DENSE_MOVE_CUDA_H_
