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

#pragma GCC visibility push(default)
namespace weir {

// Immutable cells: dense and row-major, or sparse. Copies share the cells, and may be used from any
// thread.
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

  // Sparse, from compressed rows: row i has the entries from offsets[i] up to offsets[i + 1]. They
  // are sorted by column, and those in one cell are added up. A bad offset or column makes a result
  // that carries the error.
  template <std::floating_point T = double>
  static HostMatrix Csr(int64_t rows, int64_t cols, std::vector<int64_t> offsets,
                        std::vector<int64_t> columns, std::vector<T> values);

  // The same, from each entry's row and column, in any order.
  template <std::floating_point T = double>
  static HostMatrix Triplets(int64_t rows, int64_t cols, std::vector<int64_t> entry_rows,
                             std::vector<int64_t> columns, std::vector<T> values);

  // Shares dense, row-major cells without copying them. Nobody may change them afterwards.
  static HostMatrix Shared(const Shape& shape, std::shared_ptr<const void> cells);

  const absl::Status& status() const { return status_; }
  const Shape& shape() const { return shape_; }
  int64_t rows() const { return shape_.rows; }
  int64_t cols() const { return shape_.cols; }
  DType dtype() const { return shape_.dtype; }

  bool is_sparse() const { return shape_.is_sparse(); }

  // The cells or, if it is sparse, the entries. Valid while this matrix or a copy lives. Empty if T
  // is not the cell type.
  template <CellType T>
  absl::Span<const T> values() const {
    if (kDTypeOf<T> != dtype()) return {};
    if (is_sparse())
      return {static_cast<const T*>(View{shape_, const_cast<void*>(cells_.get())}.csr().values),
              static_cast<size_t>(shape_.entries)};
    return {static_cast<const T*>(cells_.get()), static_cast<size_t>(shape_.cells())};
  }

  // Of a sparse matrix: where a row's entries start, from row 0 to rows(), and an entry's column.
  int64_t offset(int64_t row) const;
  int64_t column(int64_t entry) const;

  // The cells, of whichever type, with a share in their ownership.
  const std::shared_ptr<const void>& cells() const { return cells_; }

  // One cell, converted to double. The position must be inside the matrix.
  double at(int64_t row, int64_t col) const;

  // The shape and the cells. A large matrix shows its corners.
  std::string ToString() const;

 private:
  // Takes a sparse block on trust.
  friend HostMatrix HostMatrixOver(const Shape& shape, std::shared_ptr<const void> block);

  explicit HostMatrix(absl::Status error) : status_(std::move(error)) {}
  HostMatrix(const Shape& shape, std::shared_ptr<const void> cells, size_t count);

  Shape shape_;
  std::shared_ptr<const void> cells_;
  absl::Status status_;
};

std::ostream& operator<<(std::ostream& out, const HostMatrix& matrix);

}  // namespace weir
#pragma GCC visibility pop

#endif  // WEIR_HOST_MATRIX_H_
