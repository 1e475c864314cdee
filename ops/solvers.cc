// Solvers and factorisations.

#include "ops/solvers.h"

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
#include "weir/linalg.h"

namespace weir {
namespace {

// Its first input is the matrix that it factors.
class SolverOp : public PlainOp {
 public:
  constexpr SolverOp(std::string_view name, Factory factory) : PlainOp({.name = name}, factory) {}
  using PlainOp::PlainOp;

  std::optional<double> Flops(const Node& node) const override {
    const Shape& a = node.inputs()[0]->shape();
    return kSolverPenalty * a.cells() * (a.cols + node.shape().cols);
  }
  bool UsesLibrary(const Node&) const final { return true; }
};

// Of (a, b).
class SolveOp final : public SolverOp {
 public:
  constexpr SolveOp(std::string_view name, Algebra role)
      : SolverOp({.name = name, .algebra = role}, MakeSolve) {}

  std::optional<Likeness> LikenessOf(const Node& node) const override {
    if (!IsBatchableSolve(node.shape())) return std::nullopt;
    return Likeness{MakeBatchedSolves, {node.shape().rows, node.shape().cols}};
  }
};

double SubstitutionFlops(const Node& node) {
  return kSolverPenalty * node.shape().cells() * node.shape().rows;
}

// Of (the two results of kFactors, b).
class SubstitutionOp final : public SolverOp {
 public:
  constexpr SubstitutionOp()
      : SolverOp({.name = "Solve", .untyped_inputs = 0b10}, From<MakeLuSubstitution>) {}

  std::optional<double> Flops(const Node& node) const override {
    return 2 * SubstitutionFlops(node);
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
  std::optional<double> Flops(const Node& node) const override { return SubstitutionFlops(node); }
};

class SpectralOp final : public SolverOp {
 public:
  using SolverOp::SolverOp;

  std::optional<double> Flops(const Node& node) const override {
    const Shape& a = node.inputs()[0]->shape();
    return kSpectralPenalty * a.cells() * std::min(a.rows, a.cols);
  }
};

constexpr SolveOp kSolve("Solve", Algebra::kSolution);
constexpr SolveOp kInverse("Inverse", Algebra::kInverse);
constexpr SolverOp kFactors("FactorToSolve", From<MakeLuFactors>);
constexpr SubstitutionOp kSubstitution;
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

Matrix Inverse(const Matrix& a) {
  Application checks("Inverse", {NodeOf(a)});
  checks.RequireType(kFloatTypes).Require(a.rows() == a.cols(), "the matrix must be square");
  if (!checks.ok()) return ErrorMatrix(checks.status());
  return Application(kInverse, a, Eye(a.rows(), a.dtype())).Build(a.shape());
}

std::optional<Matrix> ByFactors(const Node& node) {
  if ((&node.def() != &kSolve && &node.def() != &kInverse) || node.shape().cells() == 0 ||
      IsBatchableSolve(node.shape()))
    return std::nullopt;
  const NodePtr& a = node.inputs()[0];
  const std::vector<Matrix> factors =
      Application(kFactors, Nodes{a}).BuildMany({a->shape(), LuRecordShape(a->shape())});
  return Application(kSubstitution, Nodes{NodeOf(factors[0]), NodeOf(factors[1]), node.inputs()[1]})
      .Build(node.shape());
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
