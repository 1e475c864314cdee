// Running a loop body on either device.

#ifndef WEIR_KERNELS_FOR_EACH_H_
#define WEIR_KERNELS_FOR_EACH_H_

#include <algorithm>
#include <cstdint>

#include "async/parallel.h"
#include "device/cuda/cuda_status.h"
#include "device/device.h"
#include "kernels/loop_body.h"

namespace weir {

// Calls `body(row, col)` for every position. On a GPU, neighbours in a row share a warp. `cost` is
// roughly the number of cells that one call touches.
template <typename Body>
absl::Status ForEach(const StreamContext& context, int64_t rows, int64_t cols, const Body& body,
                     int64_t cost = 1) {
  if (rows == 0 || cols == 0) return absl::OkStatus();
  if (context.stream != nullptr) {
    return ToStatus(CudaForEach(context.stream, rows, cols, body), "launching a kernel");
  }
  constexpr int64_t kGrainCells = 1 << 15;
  ParallelFor(rows * cols, kGrainCells / (cost + 1) + 1, [&](int64_t begin, int64_t end) {
    const Body local = body;  // So that its fields can stay in registers.
    for (int64_t row = begin / cols; row * cols < end; ++row) {
      const int64_t stop = std::min(cols, end - row * cols);
      const int64_t start = std::max<int64_t>(0, begin - row * cols);
      if constexpr (requires { local.Run(row, start, stop); }) {
        local.Run(row, start, stop);
      } else {
        for (int64_t col = start; col < stop; ++col) local(row, col);
      }
    }
  });
  return absl::OkStatus();
}

}  // namespace weir

#endif  // WEIR_KERNELS_FOR_EACH_H_
