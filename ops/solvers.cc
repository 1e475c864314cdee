// Solvers and factorisations.

#include "weir/linalg.h"

#include <algorithm>
#include <limits>
#include "absl/strings/str_cat.h"
#include "kernels/solvers/factors.h"
#include "kernels/solvers/least_squares.h"
#include "kernels/solvers/lu.h"
#include "kernels/solvers/solve_limits.h"
#include "kernels/solvers/spectral.h"
#include "kernels/solvers/triangular.h"
#include "ops/application.h"
#include "ops/plain_op.h"
#include "ops/tuning.h"
#include "weir/cellwise.h"

namespace weir {
namespace {

// Its first input is the matrix that it factors.
class SolverOp : public PlainOp {
 public:
  constexpr SolverOp(std::string_view name, Factory factory) : PlainOp({.name = name}, factory) {}

  std::optional<double> Flops(const Node& node) const override {
    const Shape& a = node.inputs()[0]->shape();
    return kSolverPenalty * a.cells() * (a.cols + node.shape().cols);
  }
  bool UsesLibrary(const Node&) const final { return true; }
};

class SolveOp final : public SolverOp {
 public:
  constexpr SolveOp() : SolverOp("Solve", MakeSolve) {}

  std::optional<Likeness> LikenessOf(const Node& node) const override {
    if (!IsBatchableSolve(node.shape())) return std::nullopt;
    return Likeness{MakeBatchedSolves, {node.shape().rows, node.shape().cols}};
  }
};

class TriangularOp final : public SolverOp {
 public:
  constexpr TriangularOp() : SolverOp("SolveTriangular", MakeSolveTriangular) {}

  std::string Describe(const Node& node) const override {
    const auto [is_upper, is_transposed, has_unit_diagonal] = node.attrs<TriangularAttrs>();
    return absl::StrCat(is_upper ? " upper" : " lower", is_transposed ? ", transposed" : "",
                        has_unit_diagonal ? ", unit diagonal" : "");
  }
  std::optional<double> Flops(const Node& node) const override {
    return kSolverPenalty * node.shape().cells() * node.shape().rows;
  }
};

class SpectralOp final : public SolverOp {
 public:
  using SolverOp::SolverOp;

  std::optional<double> Flops(const Node& node) const override {
    const Shape& a = node.inputs()[0]->shape();
    return kSpectralPenalty * a.cells() * std::min(a.rows, a.cols);
  }
};

constexpr SolveOp kSolve;
constexpr TriangularOp kSolveTriangular;
constexpr SolverOp kCholesky("Cholesky", MakeCholesky);
constexpr SolverOp kLeastSquares("LeastSquares", MakeLeastSquares);
constexpr SolverOp kQr("Qr", MakeQr);
constexpr SolverOp kLogDet("LogDet", MakeLogDet);
constexpr SpectralOp kSymmetricEigen("SymmetricEigen", MakeSymmetricEigen);
constexpr SpectralOp kSvd("Svd", MakeSvd);

// For an operator that calls libraries which count in 32 bits.
template <typename... Inputs>
Application Factoring(const Operator& op, const Inputs&... inputs) {
  const int64_t largest = std::max({inputs.rows()..., inputs.cols()..., inputs.shape().cells()...});
  Application application(op, inputs...);
  application.Require(largest <= std::numeric_limits<int32_t>::max(),
                      "this operator takes at most 2^31 - 1 cells");
  return application;
}

}  // namespace

Matrix Solve(const Matrix& a, const Matrix& b) {
  return Application(kSolve, a, b)
      .Require(a.rows() == a.cols(), "the first matrix must be square")
      .Require(a.rows() == b.rows(), "the row counts differ")
      .Build(b.shape());
}

Matrix SolveTriangular(const Matrix& a, const Matrix& b, const TriangularOptions& options) {
  const TriangularAttrs attrs = {options.triangle == Triangle::kUpper, options.transposed,
                                 options.unit_diagonal};
  return Factoring({kSolveTriangular, attrs}, a, b)
      .Require(a.rows() == a.cols(), "the first matrix must be square")
      .Require(a.rows() == b.rows(), "the row counts differ")
      .Build(b.shape());
}

Matrix Cholesky(const Matrix& a) {
  return Factoring(kCholesky, a)
      .Require(a.rows() == a.cols(), "the matrix must be square")
      .Build(a.shape());
}

Matrix LeastSquares(const Matrix& a, const Matrix& b) {
  return Factoring(kLeastSquares, a, b)
      .Require(a.rows() >= a.cols(), "the first matrix has more columns than rows")
      .Require(a.rows() == b.rows(), "the row counts differ")
      .Build({a.cols(), b.cols(), a.dtype()});
}

LogDetResult SignedLogDet(const Matrix& a) {
  const std::vector<Matrix> results =
      Factoring(kLogDet, a)
          .Require(a.rows() == a.cols(), "the matrix must be square")
          .BuildMany({{1, 1, a.dtype()}, {1, 1, a.dtype()}});
  return {results[0], results[1]};
}

Matrix LogDet(const Matrix& a) {
  const auto [sign, log_abs] = SignedLogDet(a);
  return Log(sign) + log_abs;
}

// These three have lower limits, because the libraries count their workspaces in 32 bits as well,
// and those are several times the size of the matrix.
QrResult Qr(const Matrix& a) {
  const int64_t k = std::min(a.rows(), a.cols());
  const std::vector<Matrix> results =
      Factoring(kQr, a)
          .Require(a.shape().cells() <= 1 << 28, "this operator takes at most 2^28 cells")
          .BuildMany({{a.rows(), k, a.dtype()}, {k, a.cols(), a.dtype()}});
  return {results[0], results[1]};
}

EigenResult SymmetricEigen(const Matrix& a) {
  const std::vector<Matrix> results =
      Application(kSymmetricEigen, a)
          .Require(a.rows() == a.cols(), "the matrix must be square")
          .Require(a.shape().cells() <= 1 << 29, "this operator takes at most 2^29 cells")
          .BuildMany({{a.rows(), 1, a.dtype()}, a.shape()});
  return {results[0], results[1]};
}

SvdResult Svd(const Matrix& a) {
  const int64_t k = std::min(a.rows(), a.cols());
  const std::vector<Matrix> results =
      Application(kSvd, a)
          .Require(a.shape().cells() <= 1 << 28 && std::max(a.rows(), a.cols()) <= 1 << 23,
                   "this operator takes at most 2^28 cells, and 2^23 on a side")
          .BuildMany({{a.rows(), k, a.dtype()}, {k, 1, a.dtype()}, {k, a.cols(), a.dtype()}});
  return {results[0], results[1], results[2]};
}

}  // namespace weir
