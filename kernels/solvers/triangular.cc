#include "kernels/solvers/triangular.h"

#include <cblas.h>
#include <cusolverDn.h>
#include <lapack.h>

#include "base/shape.h"
#include "base/status.h"
#include "kernels/dense/matmul.h"
#include "kernels/dense/move.h"
#include "kernels/for_each.h"
#include "kernels/solvers/solver.h"
#include "kernels/solvers/triangle_loops.h"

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

 private:
  bool ChecksItself(size_t input) const override { return input == 0; }

  absl::Status Solve(const StreamContext& context, const KernelArgs& args) const override {
    const auto [is_upper, is_transposed, has_unit_diagonal] = spec().op.ints;
    const T* const a = args.inputs[0].as<T>();
    const View& x = args.outputs[0];
    WEIR_RETURN_IF_ERROR(ForEach(
        context, x.rows, x.rows,
        CheckTriangle<T>{a, x.rows, is_upper != 0, has_unit_diagonal != 0,
                         WordOf(args.verdict, kNonFinite), WordOf(args.verdict, kFinding)}));
    if (x.cells() == 0) return absl::OkStatus();
    WEIR_RETURN_IF_ERROR(CopyRectangle(context, {x}, {args.inputs[1]}, x.rows, x.cols));
    const int n = static_cast<int>(x.rows);
    const int sides = static_cast<int>(x.cols);
    return Trsm<T>{.a = a,
                   .a_stride = n,
                   .b = x.as<T>(),
                   .b_stride = sides,
                   .rows = sides,
                   .cols = n,
                   .on_right = true,
                   .is_upper = is_upper == 0,
                   .is_transposed = is_transposed != 0,
                   .has_unit_diagonal = has_unit_diagonal != 0}
        .Run(context);
  }

  std::string Explain(int64_t finding) const override {
    const int64_t n = spec().inputs[0].rows;
    return absl::StrCat("the matrix is singular: diagonal cell ", n - finding + 1, " of ", n,
                        " is zero");
  }
};

// Works in place in the output, whose lower triangle is a column-major library's upper. The finding
// is n - k for the first row k where it breaks down.
template <typename T>
class CholeskyFactor final : public SolverKernel {
 public:
  explicit CholeskyFactor(const KernelSpec& spec)
      : SolverKernel(spec), n_(static_cast<int>(spec.inputs[0].rows)) {}

  absl::StatusOr<size_t> WorkspaceBytes(const StreamContext& context) const override {
    WEIR_ASSIGN_OR_RETURN(const int scratch, ScratchCells(context));
    return scratch * sizeof(T);
  }

 private:
  absl::StatusOr<int> ScratchCells(const StreamContext& context) const {
    if (context.stream == nullptr || n_ == 0) return 0;
    int scratch = 0;
    const cusolverStatus_t status =
        ByType<T>(cusolverDnSpotrf_bufferSize, cusolverDnDpotrf_bufferSize)(
            context.solver, CUBLAS_FILL_MODE_UPPER, n_, nullptr, n_, &scratch);
    return CheckedScratch(ToStatus(status, "potrf_bufferSize"), scratch);
  }

  absl::Status Solve(const StreamContext& context, const KernelArgs& args) const override {
    if (n_ == 0) return absl::OkStatus();
    T* const factor = args.outputs[0].as<T>();
    int* const info = InfoOf(args.verdict, kLibraryInfo);
    WEIR_RETURN_IF_ERROR(
        ForEach(context, n_, n_, CopyLower<T>{factor, args.inputs[0].as<T>(), n_}));
    if (context.stream == nullptr) {
      ByType<T>(spotrf_, dpotrf_)("U", &n_, factor, &n_, info, 1);
    } else {
      WEIR_ASSIGN_OR_RETURN(const int scratch, ScratchCells(context));
      WEIR_RETURN_IF_ERROR(ToStatus(ByType<T>(cusolverDnSpotrf, cusolverDnDpotrf)(
                                        context.solver, CUBLAS_FILL_MODE_UPPER, n_, factor, n_,
                                        static_cast<T*>(args.workspace), scratch, info),
                                    "potrf"));
      // cuSOLVER does not promise to leave the other triangle alone.
      WEIR_RETURN_IF_ERROR(ForEach(context, n_, n_, CopyLower<T>{factor, factor, n_}));
    }
    return ForEach(context, 1, n_,
                   FindBadMinor<T>{factor, n_, info, WordOf(args.verdict, kFinding)});
  }

  std::string Explain(int64_t finding) const override {
    return absl::StrCat("the matrix is not positive definite: leading minor ", n_ - finding + 1,
                        " of ", n_, " is not positive");
  }

  const int n_;
};

}  // namespace

std::unique_ptr<Kernel> MakeSolveTriangular(const KernelSpec& spec) {
  return MakeSolver<TriangularSolve>(spec);
}

std::unique_ptr<Kernel> MakeCholesky(const KernelSpec& spec) {
  return MakeSolver<CholeskyFactor>(spec);
}

}  // namespace weir
