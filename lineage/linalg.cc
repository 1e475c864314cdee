#include "weir/linalg.h"

#include "lineage/build.h"

namespace weir {
namespace {

// Looks through transposes to the matrix that is stored, and says whether it must be flipped.
bool Untranspose(NodePtr& node) {
  bool flipped = false;
  for (; node->op().op == Op::kTranspose; flipped = !flipped) node = NodePtr(node->inputs()[0]);
  return flipped;
}

}  // namespace

Matrix MatMul(const Matrix& a, const Matrix& b, const MatMulOptions& options) {
  Application as_written("MatMul", a, b);
  as_written.RequireFloating().Require(a.cols() == b.rows(), "the inner sizes differ");
  if (!as_written.ok()) return ErrorMatrix(as_written.status());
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

}  // namespace weir
