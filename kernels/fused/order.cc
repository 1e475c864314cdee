#include "kernels/fused/order.h"

#include <algorithm>
#include <bit>
#include "base/shape.h"

namespace weir {
namespace {

int64_t Floor(int64_t value) {
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::max<int64_t>(value, 1))));
}

int64_t Ceiling(int64_t value) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(value)));
}

}  // namespace

// The type plays no part, so that aggregates of floats and of doubles can share a kernel.
RowOrder RowOrder::Of(const Method& method, const Shape& shape, size_t slab_bytes) {
  return {
      method.kind == Method::Kind::kPanel ? method.size : shape.rows,
      Floor(static_cast<int64_t>(slab_bytes / sizeof(double)) / std::max<int64_t>(shape.cols, 1))};
}

Streams Streams::Of(const RowOrder& order, int64_t cols) {
  // Enough streams for several waves of blocks, and no more, since each leaves a row of states.
  // A narrow row gives each thread fewer cells.
  const int64_t cells_at_once = cols < 128 ? 1 << 20 : 1 << 21;
  constexpr int64_t kFewestStreams = 16;
  constexpr int64_t kMostStreams = 1 << 18;
  constexpr int64_t kShortest = 8;
  constexpr int64_t kLongest = 1024;
  constexpr int64_t kAdjacentCells = 2048;  // That the streams of a band read at once.
  const int64_t wanted = std::clamp(cells_at_once / cols, kFewestStreams, kMostStreams);
  const int64_t length =
      std::min(std::clamp(Floor(order.rows / wanted), kShortest, kLongest), order.most_band);
  return {length, std::min({Ceiling(CeilDiv(kAdjacentCells, cols)),
                            Ceiling(CeilDiv(order.rows, length)), order.most_band / length})};
}

int64_t Streams::CountIn(int64_t rows) const { return CeilDiv(rows, length * across) * across; }

size_t ColumnStateBytes(const RowOrder& order, const Shape& shape, size_t state_bytes) {
  if (shape.cells() == 0) return 0;
  return Streams::Of(order, shape.cols).CountIn(shape.rows) * shape.cols * state_bytes;
}

}  // namespace weir
