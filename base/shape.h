// Checks and helpers for shapes.

#ifndef WEIR_BASE_SHAPE_H_
#define WEIR_BASE_SHAPE_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/csr.h"
#include "base/dtype.h"
#include "weir/host_matrix.h"
#include "weir/types.h"

namespace weir {

// No side and no cell count exceeds this, so sums of byte counts cannot overflow.
inline constexpr int64_t kMaxCells = int64_t{1} << 48;

// Refuses unknown cell types, negative sides, and sides or cell counts past kMaxCells. A sparse
// matrix may have up to 2^62 cells, of which it stores at most kMaxCells.
absl::Status CheckShape(const Shape& shape);

inline Shape AsDense(Shape shape) {
  shape.entries = Shape::kDense;
  return shape;
}

// A matrix over a block that Weir has written or checked.
HostMatrix HostMatrixOver(const Shape& shape, std::shared_ptr<const void> block);

inline Csr CsrOf(const View& view) {
  return Csr::In(view.data, view.rows, view.entries, view.index_bytes() == 8);
}
inline Csr CsrOf(const HostMatrix& matrix) {
  return CsrOf({matrix.shape(), const_cast<void*>(matrix.cells().get())});
}

// For example "3x4 double", or "3x4 sparse double".
std::string ToString(const Shape& shape);

// Narrows a size for a library that takes 32 bits. `what` names it in the error.
absl::StatusOr<int> ToInt(int64_t size, std::string_view what);

template <typename T>
constexpr T CeilDiv(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

template <typename T>
constexpr T RoundUp(T value, T multiple) {
  return CeilDiv(value, multiple) * multiple;
}

}  // namespace weir

#endif  // WEIR_BASE_SHAPE_H_
