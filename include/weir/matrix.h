// The lazy matrix value.

#ifndef WEIR_MATRIX_H_
#define WEIR_MATRIX_H_

#include <cstdint>
#include <iosfwd>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "weir/host_matrix.h"
#include "weir/types.h"

namespace weir {
class Node;
}  // namespace weir

#pragma GCC visibility push(default)
namespace weir {

// A description of a value: an operator and its inputs. Nothing is computed until a runtime is
// asked for it. Immutable and cheap to copy; any thread may build on or submit the same Matrix.
//
// No operator throws. Given a bad shape or type it returns a Matrix that carries the error, as
// does everything built on that. status() and Runtime::Submit report it.
class Matrix {
 public:
  // Carries an error until something is assigned to it. So does a Matrix that was moved from.
  Matrix() = default;
  Matrix(const Matrix& other);
  Matrix(Matrix&& other) noexcept = default;
  Matrix& operator=(Matrix other) noexcept;
  ~Matrix();

  const absl::Status& status() const;

  // 0 x 0 if it carries an error.
  const Shape& shape() const;
  int64_t rows() const { return shape().rows; }
  int64_t cols() const { return shape().cols; }
  DType dtype() const { return shape().dtype; }

  bool is_sparse() const { return shape().is_sparse(); }

  // The operator and shapes, such as "MatMul(3x4 double, 4x1 double) -> 3x1 double". To see the
  // cells, print the HostMatrix that a runtime returns.
  std::string ToString() const;

 private:
  friend Matrix MatrixOf(std::shared_ptr<Node> node);
  friend const std::shared_ptr<Node>& WrittenNodeOf(const Matrix& matrix);

  // The operators of these names, for a temporary, which algebra may then look through. Only an
  // unqualified call finds them, so that each name can still be passed as a function. See
  // docs/algebra.md. GCC does not apply the visibility pragma to a friend.
#define WEIR_EXPORTED_FRIEND friend __attribute__((visibility("default")))
  WEIR_EXPORTED_FRIEND Matrix Transpose(Matrix&& x);
  WEIR_EXPORTED_FRIEND Matrix Diag(Matrix&& x);
  WEIR_EXPORTED_FRIEND Matrix Sum(Matrix&& x);
  WEIR_EXPORTED_FRIEND Matrix Sum(Matrix&& x, Axis axis);
  WEIR_EXPORTED_FRIEND Matrix Mean(Matrix&& x);
  WEIR_EXPORTED_FRIEND Matrix Mean(Matrix&& x, Axis axis);
  WEIR_EXPORTED_FRIEND Matrix GatherRows(Matrix&& x, const Matrix& indices);
#undef WEIR_EXPORTED_FRIEND

  std::shared_ptr<Node> node_;
};

std::ostream& operator<<(std::ostream& out, const Matrix& matrix);

// Everything that `matrix` is computed from, one operator to a line, inputs first. The wording may
// change between releases.
std::string Lineage(const Matrix& matrix);

struct InputOptions {
  // Inputs of the same shape and bytes are then one input, and share their results. This reads
  // every cell, at about 1 GB/s on each core.
  bool key_by_content = false;
};

// An input. By default each call makes a new one, which shares results with no other. A device
// uploads it when first needed, and may keep it while the Matrix, or any built on it, lives.
Matrix FromHost(const HostMatrix& cells, const InputOptions& options = {});

}  // namespace weir
#pragma GCC visibility pop

#endif  // WEIR_MATRIX_H_
