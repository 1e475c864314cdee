#include "kernels/solvers/triangular.h"

#include <cblas.h>
#include <cusolverDn.h>
#include <lapack.h>

#include <utility>

#include "base/shape.h"
#include "base/status.h"
#include "kernels/dense/matmul.h"
#include "kernels/dense/move.h"
#include "kernels/for_each.h"
#include "kernels/solvers/cholesky_loops.h"
#include "kernels/solvers/solver.h"
#include "kernels/solvers/trsm_loops.h"
#include "kernels/workspace.h"

namespace weir {

template <typename T>
absl::Status Trsm<T>::Run(const StreamContext& context) const {
  const T one = 1;
  if (context.stream == nullptr) {
    ByType<T>(cblas_strsm, cblas_dtrsm)(
        CblasColMajor, on_right ? CblasRight : CblasLeft, is_upper ? CblasUpper : CblasLower,
        is_transposed ? CblasTrans : CblasNoTrans, has_unit_diagonal ? CblasUnit : CblasNonUnit,
        rows, cols, one, a, a_stride, b, b_stride);
    return absl::OkStatus();
  }
  WEIR_RETURN_IF_ERROR(SetBlasWorkspace(context, nullptr, 0));
  return ToStatus(ByType<T>(cublasStrsm, cublasDtrsm)(
                      context.blas, on_right ? CUBLAS_SIDE_RIGHT : CUBLAS_SIDE_LEFT,
                      is_upper ? CUBLAS_FILL_MODE_UPPER : CUBLAS_FILL_MODE_LOWER,
                      is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N,
                      has_unit_diagonal ? CUBLAS_DIAG_UNIT : CUBLAS_DIAG_NON_UNIT, rows, cols, &one,
                      a, a_stride, b, b_stride),
                  "trsm");
}

template struct Trsm<float>;
template struct Trsm<double>;

namespace {

// A column-major library sees every matrix transposed, and so is asked for x'a' = b'. The finding
// is n - k for the first zero k of the diagonal.
template <typename T>
class TriangularSolve final : public SolverKernel {
 public:
  explicit TriangularSolve(const KernelSpec& spec) : SolverKernel(spec) {}

  absl::StatusOr<size_t> WorkspaceBytes(const StreamContext&) const override {
    return sizeof(TriangleRange);
  }

 private:
  bool ChecksItself(size_t input) const override { return input == 0; }

  absl::Status Solve(const StreamContext& context, const KernelArgs& args) const override {
    const auto [is_upper, is_transposed, has_unit_diagonal] =
        spec().template attrs<TriangularAttrs>();
    const View& b = args.inputs[1];
    const View& x = args.outputs[0];
    const int n = static_cast<int>(x.rows);
    UsedTriangle<T> triangle = {.cells = {args.inputs[0].as<T>(), n, 1},
                                .n = n,
                                .is_upper = is_upper != 0,
                                .has_unit_diagonal = has_unit_diagonal != 0,
                                .range = static_cast<TriangleRange*>(args.workspace),
                                .non_finite = WordOf(args.verdict, kNonFinite),
                                .from_end = WordOf(args.verdict, kFinding),
                                .team_size = TeamSize(context, n, n)};
    WEIR_RETURN_IF_ERROR(ZeroBytes(context, triangle.range, sizeof(TriangleRange)));
    WEIR_RETURN_IF_ERROR(ForEach(context, n, triangle.team_size, CheckTriangle<T>{triangle}, n));
    if (x.cells() == 0) return absl::OkStatus();
    WEIR_RETURN_IF_ERROR(CopyRectangle(context, {x}, {b}, x.rows, x.cols));
    const int sides = static_cast<int>(x.cols);
    const Trsm<T> substitute = {.a = triangle.cells.cells,
                                .a_stride = n,
                                .b = x.as<T>(),
                                .b_stride = sides,
                                .rows = sides,
                                .cols = n,
                                .on_right = true,
                                .is_upper = !triangle.is_upper,
                                .is_transposed = is_transposed != 0,
                                .has_unit_diagonal = triangle.has_unit_diagonal};
    WEIR_RETURN_IF_ERROR(substitute.Run(context));
    if (is_transposed != 0) {
      std::swap(triangle.cells.row_step, triangle.cells.col_step);
      triangle.is_upper = !triangle.is_upper;
    }
    triangle.team_size = TeamSize(context, sides, n);
    return ForEach(context, sides, triangle.team_size,
                   RescueSides<T>{triangle, b.as<T>(), x.as<T>(), sides}, n);
  }

  std::string Explain(int64_t finding) const override {
    const int64_t n = spec().inputs[0].rows;
    return absl::StrCat("the matrix is singular: diagonal cell ", n - finding + 1, " of ", n,
                        " is zero");
  }
};

// Factors a scaled copy with a border. The CPU's copy is row-major, so that its lower triangle is
// LAPACK's upper. A GPU's is column-major, since cuSOLVER is twice as fast on a lower triangle. The
// finding is n - k for the first lost pivot k.
template <typename T>
class CholeskyFactor final : public SolverKernel {
 public:
  explicit CholeskyFactor(const KernelSpec& spec)
      : SolverKernel(spec), n_(static_cast<int>(spec.inputs[0].rows)) {}

  absl::StatusOr<size_t> WorkspaceBytes(const StreamContext& context) const override {
    if (n_ == 0) return 0;
    WorkspaceCursor cursor;
    WEIR_RETURN_IF_ERROR(LayOut(context, cursor).status());
    return cursor.used();
  }

 private:
  struct Arrays {
    T* cells;
    int* exponents;
    T* scratch;
    int scratch_cells;
  };

  int side() const { return n_ + kCholeskyBorder; }

  absl::StatusOr<Arrays> LayOut(const StreamContext& context, WorkspaceCursor& cursor) const {
    WEIR_ASSIGN_OR_RETURN(const int cells, ToInt(int64_t{side()} * side(), "the workspace"));
    int scratch = 0;
    if (context.stream != nullptr) {
      const cusolverStatus_t status =
          ByType<T>(cusolverDnSpotrf_bufferSize, cusolverDnDpotrf_bufferSize)(
              context.solver, CUBLAS_FILL_MODE_LOWER, side(), nullptr, side(), &scratch);
      WEIR_RETURN_IF_ERROR(CheckedScratch(ToStatus(status, "potrf_bufferSize"), scratch).status());
    }
    return Arrays{cursor.Take<T>(cells), cursor.Take<int>(n_), cursor.Take<T>(scratch), scratch};
  }

  absl::Status Solve(const StreamContext& context, const KernelArgs& args) const override {
    if (n_ == 0) return absl::OkStatus();
    WorkspaceCursor cursor(args.workspace);
    WEIR_ASSIGN_OR_RETURN(const Arrays arrays, LayOut(context, cursor));
    const bool on_gpu = context.stream != nullptr;
    const int size = side();
    const Bordered<T> bordered = {args.inputs[0].as<T>(),
                                  n_,
                                  {arrays.cells, on_gpu ? 1 : size, on_gpu ? size : 1},
                                  arrays.exponents};
    int* const info = LibraryInfoIn(args.verdict, kLibraryInfo);
    WEIR_RETURN_IF_ERROR(ForEach(context, 1, n_, MeasureDiagonal<T>{bordered}));
    WEIR_RETURN_IF_ERROR(ForEach(context, size, size, LoadBordered<T>{bordered}));
    if (on_gpu) {
      WEIR_RETURN_IF_ERROR(ToStatus(ByType<T>(cusolverDnSpotrf, cusolverDnDpotrf)(
                                        context.solver, CUBLAS_FILL_MODE_LOWER, size, arrays.cells,
                                        size, arrays.scratch, arrays.scratch_cells, info),
                                    "potrf"));
    } else {
      ByType<T>(spotrf_, dpotrf_)("U", &size, arrays.cells, &size, info, 1);
    }
    WEIR_RETURN_IF_ERROR(
        ForEach(context, 1, n_, FindBadMinor<T>{bordered, info, WordOf(args.verdict, kFinding)}));
    return ForEach(context, n_, n_, StoreFactor<T>{bordered, args.outputs[0].as<T>()});
  }

  std::string Explain(int64_t finding) const override {
    return absl::StrCat("the matrix is not positive definite: leading minor ", n_ - finding + 1,
                        " of ", n_, " is negative, or singular to working precision");
  }

  const int n_;
};

}  // namespace

std::unique_ptr<Kernel> MakeSolveTriangular(const KernelSpec& spec, DeviceKind) {
  return MakeSolver<TriangularSolve>(spec);
}

std::unique_ptr<Kernel> MakeCholesky(const KernelSpec& spec, DeviceKind) {
  return MakeSolver<CholeskyFactor>(spec);
}

}  // namespace weir
