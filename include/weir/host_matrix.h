// A matrix in host memory: what goes into a graph and what comes out.

#ifndef WEIR_HOST_MATRIX_H_
#define WEIR_HOST_MATRIX_H_

#include <cstdint>
#include <iosfwd>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "weir/types.h"

namespace weir {

// Immutable row-major cells. Copies share the cells, and may be used from any thread.
class HostMatrix {
 public:
  // 0 x 0 doubles.
  HostMatrix() = default;

  // Takes ownership of `values`. If they do not number rows * cols, the result is empty and
  // carries the error: status() reports it, and so does any graph that uses it.
  template <CellType T = double>
  static HostMatrix Dense(int64_t rows, int64_t cols, std::vector<T> values) {
    auto owner = std::make_shared<const std::vector<T>>(std::move(values));
    return HostMatrix({rows, cols, kDTypeOf<T>}, {owner, owner->data()}, owner->size());
  }

  // Shares row-major cells without copying them. Nobody may change them afterwards.
  static HostMatrix Shared(const Shape& shape, std::shared_ptr<const void> cells);

  const absl::Status& status() const { return status_; }
  const Shape& shape() const { return shape_; }
  int64_t rows() const { return shape_.rows; }
  int64_t cols() const { return shape_.cols; }
  DType dtype() const { return shape_.dtype; }

  // The cells, valid while this matrix or a copy lives. Empty if T is not the cell type.
  template <CellType T>
  absl::Span<const T> values() const {
    if (kDTypeOf<T> != dtype()) return {};
    return {static_cast<const T*>(cells_.get()), static_cast<size_t>(shape_.cells())};
  }

  // The cells, of whichever type, with a share in their ownership.
  const std::shared_ptr<const void>& cells() const { return cells_; }

  // One cell, converted to double. The position must be inside the matrix.
  double at(int64_t row, int64_t col) const;

  // The shape and the cells. A large matrix shows its corners.
  std::string ToString() const;

 private:
  HostMatrix(const Shape& shape, std::shared_ptr<const void> cells, size_t count);

  Shape shape_;
  std::shared_ptr<const void> cells_;
  absl::Status status_;
};

std::ostream& operator<<(std::ostream& out, const HostMatrix& matrix);

}  // namespace weir

#endif  // WEIR_HOST_MATRIX_H_
