#include "kernels/solvers/lu.h"

#include <cusolverDn.h>
#include <lapack.h>

#include "base/shape.h"
#include "base/status.h"
#include "device/cuda/cuda_status.h"
#include "kernels/dense/move.h"
#include "kernels/solvers/checks_cuda.h"
#include "kernels/solvers/pivot.h"
#include "kernels/solvers/solver.h"
#include "kernels/workspace.h"

namespace weir {
namespace {

// The libraries are column-major and work in place, so both operands are transposed into the
// workspace. The finding is n - k for the first lost pivot k.
template <typename T>
class LuSolve final : public SolverKernel {
 public:
  LuSolve(const KernelSpec& spec, DeviceKind device)
      : SolverKernel(spec), on_gpu_(device == DeviceKind::kCuda) {}

  absl::StatusOr<size_t> WorkspaceBytes(const StreamContext& context) const override {
    WorkspaceCursor cursor;
    WEIR_RETURN_IF_ERROR(LayOut(context, cursor).status());
    return cursor.used();
  }

 private:
  struct Arrays {
    int n, sides;
    T* lu;
    T* x;
    int* pivots;
    T* scratch;
  };

  absl::StatusOr<Arrays> LayOut(const StreamContext& context, WorkspaceCursor& cursor) const {
    const Shape& a = spec().inputs[0];
    const Shape& b = spec().inputs[1];
    // Both libraries index some arrays with 32 bits.
    WEIR_RETURN_IF_ERROR(ToInt(std::max(a.cells(), b.cells()), "the number of cells").status());
    const int n = static_cast<int>(a.rows);
    int scratch = 0;
    if (on_gpu_ && n > 0) {
      WEIR_RETURN_IF_ERROR(
          ToStatus(ByType<T>(cusolverDnSgetrf_bufferSize, cusolverDnDgetrf_bufferSize)(
                       context.solver, n, n, nullptr, n, &scratch),
                   "getrf_bufferSize"));
    }
    return Arrays{n,
                  static_cast<int>(b.cols),
                  cursor.Take<T>(a.cells()),
                  cursor.Take<T>(b.cells()),
                  cursor.Take<int>(n),
                  cursor.Take<T>(scratch)};
  }

  absl::Status Solve(const StreamContext& context, const KernelArgs& args) const override {
    WorkspaceCursor cursor(args.workspace);
    WEIR_ASSIGN_OR_RETURN(const Arrays arrays, LayOut(context, cursor));
    if (arrays.n == 0) return absl::OkStatus();
    WEIR_RETURN_IF_ERROR(TransposeInto(context, arrays.lu, args.inputs[0]));
    WEIR_RETURN_IF_ERROR(TransposeInto(context, arrays.x, args.inputs[1]));
    if (on_gpu_) {
      WEIR_RETURN_IF_ERROR(SolveOnCuda(context, arrays, args.verdict));
    } else {
      SolveOnCpu(arrays, *args.verdict);
    }
    return TransposeInto(context, args.outputs[0].data,
                         {{arrays.sides, arrays.n, kDTypeOf<T>}, arrays.x});
  }

  static absl::Status SolveOnCuda(const StreamContext& context, const Arrays& arrays,
                                  Verdict* verdict) {
    const auto& [n, sides, lu, x, pivots, scratch] = arrays;
    int* const info = InfoOf(verdict, kLibraryInfo);
    WEIR_RETURN_IF_ERROR(ToStatus(ByType<T>(cusolverDnSgetrf, cusolverDnDgetrf)(
                                      context.solver, n, n, lu, n, scratch, pivots, info),
                                  "getrf"));
    WEIR_RETURN_IF_ERROR(ToStatus(
        CudaFindLostPivot(context.stream, lu, n, WordOf(verdict, kFinding)), "checking pivots"));
    if (sides == 0) return absl::OkStatus();
    WEIR_RETURN_IF_ERROR(ToStatus(CudaClampPivots(context.stream, pivots, n), "checking pivots"));
    return ToStatus(ByType<T>(cusolverDnSgetrs, cusolverDnDgetrs)(context.solver, CUBLAS_OP_N, n,
                                                                  sides, lu, n, pivots, x, n, info),
                    "getrs");
  }

  static void SolveOnCpu(const Arrays& arrays, Verdict& verdict) {
    const auto& [n, sides, lu, x, pivots, scratch] = arrays;
    int info = 0;
    ByType<T>(sgetrf_, dgetrf_)(&n, &n, lu, &n, pivots, &info);
    for (int64_t k = 0; k < n; ++k) {
      T subtracted = 0;
      for (int64_t j = 0; j < k; ++j) subtracted += fabs(lu[j * n + k] * lu[k * n + j]);
      if (!IsLostPivot(lu[k * n + k], subtracted)) continue;
      verdict[kFinding] = n - k;
      return;
    }
    if (sides > 0) ByType<T>(sgetrs_, dgetrs_)("N", &n, &sides, lu, &n, pivots, x, &n, &info, 1);
    verdict[kLibraryInfo] = info;
  }

  std::string Explain(int64_t finding) const override {
    const int64_t n = spec().inputs[0].rows;
    return absl::StrCat("the matrix is singular: pivot ", n - finding + 1, " of ", n,
                        " is zero to working precision");
  }

  const bool on_gpu_;
};

}  // namespace

std::unique_ptr<Kernel> MakeSolve(const KernelSpec& spec, DeviceKind device) {
  return MakeSolver<LuSolve>(spec, device);
}

}  // namespace weir
