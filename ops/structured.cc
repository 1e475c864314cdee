#include "ops/structured.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "ops/application.h"
#include "ops/groups.h"
#include "ops/indexing.h"
#include "ops/moves.h"
#include "ops/sparse.h"
#include "ops/triangles.h"
#include "ops/tuning.h"
#include "weir/cellwise.h"
#include "weir/groups.h"
#include "weir/sparse.h"

namespace weir {
namespace {

// An operand as it is stored.
struct Stored {
  explicit Stored(Matrix x) : matrix(std::move(x)) {
    for (; NodeOf(matrix)->kind() == Op::kTranspose; is_flipped = !is_flipped) matrix = input(0);
  }

  const Node& node() const { return *NodeOf(matrix); }
  Matrix input(int i) const { return MatrixOf(node().inputs()[i]); }

  Matrix matrix;
  bool is_flipped = false;
};

bool IsEye(const Matrix& x) { return Stored(x).node().linearity().role == Algebra::kIdentity; }

Matrix DiagonalCells(const Node& node) {
  const Algebra role = node.linearity().role;
  if (role == Algebra::kIdentity) return Fill(node.shape().rows, 1, 1, node.shape().dtype);
  if (role == Algebra::kDiagonal) return AsColumn(MatrixOf(node.inputs()[0]));
  if (role == Algebra::kTranspose) return DiagonalCells(*node.inputs()[0]);
  std::vector<Matrix> operands;
  for (const NodePtr& input : node.inputs()) {
    operands.push_back(input->linearity().diagonal_depth > 0 ? DiagonalCells(*input)
                                                             : AsColumn(MatrixOf(input)));
  }
  return Application(node.op(), NodesOf(operands))
      .Build({node.shape().rows, 1, node.shape().dtype});
}

// Each row of x, or each column, times its cell of the diagonal.
Matrix Scaled(const Matrix& x, Side side, const Matrix& diagonal, DType result) {
  const Stored stored(x);
  const Matrix column = Cast(MainDiagonal(diagonal), result);
  const bool is_by_rows = (side == Side::kRows) != stored.is_flipped;
  const Matrix scaled = Cast(stored.matrix, result) * (is_by_rows ? column : TransposeOnce(column));
  return stored.is_flipped ? Transpose(scaled) : scaled;
}

// Keyed by its cells, so that products with it are found again.
Matrix SparseEye(int64_t size, DType dtype) {
  std::vector<int64_t> offsets(size + 1);
  std::iota(offsets.begin(), offsets.end(), 0);
  std::vector<int64_t> columns(offsets.begin(), offsets.end() - 1);
  return Cast(FromHost(HostMatrix::Csr(size, size, std::move(offsets), std::move(columns),
                                       std::vector<float>(size, 1)),
                       {.key_by_content = true}),
              dtype);
}

// A one-hot matrix or its transpose, in floats or doubles.
Matrix SparseOneHot(const Stored& one_hot, DType dtype) {
  const Matrix rows = GatherRows(SparseEye(one_hot.matrix.cols(), dtype), one_hot.input(0));
  return one_hot.is_flipped ? Transpose(rows) : rows;
}

// Of two operands that are one-hot, or one-hot and diagonal. Only the result is built.
std::optional<Matrix> ThroughSparse(const Matrix& a, const Matrix& b, DType result) {
  if (std::max(Stored(a).matrix.cols(), Stored(b).matrix.cols()) > kMostSparseEyeRows)
    return std::nullopt;
  const DType dtype = InfoOf(a.dtype()).compute_type;
  const auto sparse = [&](const Matrix& x) {
    return StructureOf(x) == Structure::kOneHot
               ? SparseOneHot(Stored(x), dtype)
               : Scaled(SparseEye(x.rows(), dtype), Side::kRows, x, dtype);
  };
  return Cast(ToDense(SparseMatMul(sparse(a), sparse(b))), result);
}

std::optional<Matrix> OneHotTimes(const Stored& one_hot, const Matrix& x, DType result) {
  if (!one_hot.is_flipped) return Cast(GatherRows(x, one_hot.input(0)), result);
  const int64_t classes = one_hot.matrix.cols();
  if (x.is_sparse() ? classes > kMostSparseEyeRows : std::max(x.rows(), classes) > kMostGrouped)
    return std::nullopt;
  if (x.is_sparse()) return SparseMatMul(SparseOneHot(one_hot, result), x);
  return GroupSum(Cast(x, result), one_hot.input(0), classes);
}

// Where `a` is one-hot, a triangle or an inverse.
std::optional<Matrix> FromTheLeft(const Matrix& a, const Matrix& x, const MatMulOptions& options) {
  const Stored stored(a);
  const Structure structure = stored.node().linearity().structure;
  if (structure == Structure::kOneHot)
    return OneHotTimes(stored, x, options.result.value_or(a.dtype()));
  if (structure == Structure::kInverse)
    return Solve(stored.is_flipped ? TransposeOnce(stored.input(0)) : stored.input(0), x);
  if (x.is_sparse()) return std::nullopt;
  return TriangleTimes(stored.node(), stored.is_flipped, x, options);
}

}  // namespace

Structure StructureOf(const Matrix& x) {
  const Node* node = NodeOf(x).get();
  while (node->kind() == Op::kTranspose) node = node->inputs()[0].get();
  return node->linearity().structure;
}

bool DecidesStructure(const Matrix& a, const Matrix& b) {
  if (a.is_sparse() || b.is_sparse()) return true;
  const Structure left = StructureOf(a);
  const Structure right = StructureOf(b);
  if (left == Structure::kNone || right == Structure::kNone) return false;
  return (left == Structure::kDiagonal && right == Structure::kDiagonal) || IsEye(a) || IsEye(b);
}

std::optional<Matrix> StructuredProduct(const Matrix& a, const Matrix& b,
                                        const MatMulOptions& options) {
  using enum Structure;
  const DType result = options.result.value_or(a.dtype());
  const Structure left = StructureOf(a);
  const Structure right = StructureOf(b);
  if (left == kNone && right == kNone) return std::nullopt;
  if (IsEye(a) || IsEye(b)) return Cast(IsEye(a) ? b : a, result);
  if (left == kDiagonal && right == kDiagonal)
    return Diag(Scaled(MainDiagonal(b), Side::kRows, a, result));
  if (HasFewCells(left) && HasFewCells(right)) return ThroughSparse(a, b, result);
  if (left == kDiagonal) return Scaled(b, Side::kRows, a, result);
  if (right == kDiagonal) return Scaled(a, Side::kCols, b, result);
  if (left >= right) return FromTheLeft(a, b, options);
  const std::optional<Matrix> flipped = FromTheLeft(TransposeOnce(b), TransposeOnce(a), options);
  return flipped.has_value() ? std::optional(TransposeOnce(*flipped)) : std::nullopt;
}

Matrix MainDiagonal(const Matrix& x) {
  const Stored stored(x);
  return stored.node().linearity().diagonal_depth > 0 ? DiagonalCells(stored.node())
                                                      : Diag(stored.matrix);
}

}  // namespace weir
