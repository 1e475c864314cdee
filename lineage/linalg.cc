#include "weir/linalg.h"

#include <algorithm>
#include <limits>

#include "lineage/build.h"
#include "lineage/sparse_ops.h"

namespace weir {
namespace {

// Looks through transposes to the matrix that is stored, and says whether it must be flipped.
bool Untranspose(NodePtr& node) {
  bool flipped = false;
  for (; node->op().op == Op::kTranspose; flipped = !flipped) node = NodePtr(node->inputs()[0]);
  return flipped;
}

// For an operator that calls libraries which count in 32 bits.
template <typename... Inputs>
Application Factoring(Op op, const Inputs&... inputs) {
  const int64_t largest = std::max({inputs.rows()..., inputs.cols()..., inputs.shape().cells()...});
  Application application(Name(op), inputs...);
  application.RequireFloating().Require(largest <= std::numeric_limits<int32_t>::max(),
                                        "this operator takes at most 2^31 - 1 cells");
  return application;
}

}  // namespace

Matrix MatMul(const Matrix& a, const Matrix& b, const MatMulOptions& options) {
  Application as_written("MatMul", a, b);
  as_written.RequireFloating().Require(a.cols() == b.rows(), "the inner sizes differ");
  if (!as_written.ok()) return ErrorMatrix(as_written.status());
  if (as_written.has_sparse()) return SparseMatMul(a, b);
  Nodes stored = {NodeOf(a), NodeOf(b)};
  const Operator op = {Op::kMatMul,
                       {Untranspose(stored[0]), Untranspose(stored[1]),
                        options.allow_tf32 && a.dtype() == DType::kFloat}};
  return Application("MatMul", std::move(stored)).Build(op, {a.rows(), b.cols(), a.dtype()});
}

Matrix Solve(const Matrix& a, const Matrix& b) {
  return Application("Solve", a, b)
      .RequireFloating()
      .Require(a.rows() == a.cols(), "the first matrix must be square")
      .Require(a.rows() == b.rows(), "the row counts differ")
      .Build({Op::kSolve}, b.shape());
}

Matrix SolveTriangular(const Matrix& a, const Matrix& b, const TriangularOptions& options) {
  return Factoring(Op::kSolveTriangular, a, b)
      .Require(a.rows() == a.cols(), "the first matrix must be square")
      .Require(a.rows() == b.rows(), "the row counts differ")
      .Build({Op::kSolveTriangular,
              {options.triangle == Triangle::kUpper, options.transposed, options.unit_diagonal}},
             b.shape());
}

Matrix Cholesky(const Matrix& a) {
  return Factoring(Op::kCholesky, a)
      .Require(a.rows() == a.cols(), "the matrix must be square")
      .Build({Op::kCholesky}, a.shape());
}

Matrix LeastSquares(const Matrix& a, const Matrix& b) {
  return Factoring(Op::kLeastSquares, a, b)
      .Require(a.rows() >= a.cols(), "the first matrix has more columns than rows")
      .Require(a.rows() == b.rows(), "the row counts differ")
      .Build({Op::kLeastSquares}, {a.cols(), b.cols(), a.dtype()});
}

// These two have lower limits, because the libraries count their workspaces in 32 bits as well, and
// those are several times the size of the matrix.
EigenResult SymmetricEigen(const Matrix& a) {
  const std::vector<Matrix> results =
      Application("SymmetricEigen", a)
          .RequireFloating()
          .Require(a.rows() == a.cols(), "the matrix must be square")
          .Require(a.shape().cells() <= 1 << 29, "this operator takes at most 2^29 cells")
          .BuildMany({Op::kSymmetricEigen}, {{a.rows(), 1, a.dtype()}, a.shape()});
  return {results[0], results[1]};
}

SvdResult Svd(const Matrix& a) {
  const int64_t k = std::min(a.rows(), a.cols());
  const std::vector<Matrix> results =
      Application("Svd", a)
          .RequireFloating()
          .Require(a.shape().cells() <= 1 << 28 && std::max(a.rows(), a.cols()) <= 1 << 23,
                   "this operator takes at most 2^28 cells, and 2^23 on a side")
          .BuildMany({Op::kSvd},
                     {{a.rows(), k, a.dtype()}, {k, 1, a.dtype()}, {k, a.cols(), a.dtype()}});
  return {results[0], results[1], results[2]};
}

}  // namespace weir
