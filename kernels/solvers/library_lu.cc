#include "kernels/solvers/library_lu.h"

#include <cblas.h>
#include <cusolverDn.h>
#include <lapack.h>

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "base/shape.h"
#include "base/status.h"
#include "device/cuda/cuda_status.h"
#include "kernels/dense/move.h"
#include "kernels/for_each.h"
#include "kernels/solvers/cpu_lu_steps.h"
#include "kernels/solvers/lu_steps.h"
#include "kernels/solvers/solver.h"
#include "kernels/solvers/substitution_cuda.h"
#include "kernels/solvers/triangular.h"
#include "kernels/workspace.h"

namespace weir {
namespace {

// The libraries are column-major and work in place, so the system is transposed into the workspace.
template <typename T>
class LibraryLu final : public SolverKernel {
 public:
  explicit LibraryLu(const KernelSpec& spec) : SolverKernel(spec) {}

  absl::StatusOr<size_t> WorkspaceBytes(const StreamContext& context) const override {
    WorkspaceCursor cursor;
    WEIR_RETURN_IF_ERROR(LayOut(context, cursor).status());
    return cursor.used();
  }

 private:
  using System = LuSystem<T>;

  struct Arrays {
    System system;
    int* pivots;
    int* order;
    int* counters;
    T* scratch;
  };

  bool ChecksItself(size_t /*input*/) const override { return true; }

  absl::StatusOr<Arrays> LayOut(const StreamContext& context, WorkspaceCursor& cursor) const {
    const Shape& a = spec().inputs[0];
    const Shape& b = spec().inputs[1];
    // Both libraries index some arrays with 32 bits.
    WEIR_RETURN_IF_ERROR(ToInt(std::max(a.cells(), b.cells()), "the number of cells").status());
    const int n = static_cast<int>(a.rows);
    if (n == 0) return Arrays{};
    WEIR_ASSIGN_OR_RETURN(const int cols, ToInt(System::kTrials + b.cols, "the number of columns"));
    const bool on_gpu = context.stream != nullptr;
    int scratch = static_cast<int>(CpuLuSteps<T>::ScratchCells(n));
    if (on_gpu) {
      WEIR_RETURN_IF_ERROR(
          ToStatus(ByType<T>(cusolverDnSgetrf_bufferSize, cusolverDnDgetrf_bufferSize)(
                       context.solver, n, n, nullptr, n, &scratch),
                   "getrf_bufferSize"));
    }
    int* const order = cursor.Take<int>(n);
    return Arrays{{.n = n,
                   .sides = static_cast<int>(b.cols),
                   .lu = {cursor.Take<T>(a.cells()), 1, n},
                   .probe = {cursor.Take<T>(n), 1},
                   .work = {cursor.Take<T>(a.rows * cols), on_gpu ? 1 : cols, on_gpu ? n : 1},
                   .order = order,
                   .integers = cursor.Take<int>(System::IntegerCount(n, b.cols)),
                   .probe_size = cursor.Take<ProbeSize>(1)},
                  cursor.Take<int>(n),
                  order,
                  cursor.Take<int>(kSubstitutionCounters),
                  cursor.Take<T>(scratch)};
  }

  absl::Status Solve(const StreamContext& context, const KernelArgs& args) const override {
    using enum LuStep;
    WorkspaceCursor cursor(args.workspace);
    WEIR_ASSIGN_OR_RETURN(Arrays arrays, LayOut(context, cursor));
    System& system = arrays.system;
    const int n = system.n;
    if (n == 0) return absl::OkStatus();
    system.a = args.inputs[0].as<T>();
    system.b = args.inputs[1].as<T>();
    system.x = args.outputs[0].as<T>();
    system.non_finite = WordOf(args.verdict, kNonFinite);
    system.finding = WordOf(args.verdict, kFinding);
    CpuLuSteps<T> on_cpu(system, arrays.scratch);
    const auto take = [&](std::initializer_list<std::pair<LuStep, int>> steps) {
      for (const auto& [step, count] : steps) {
        if (context.stream == nullptr) {
          on_cpu.Take(step, count);
          continue;
        }
        const int team_size = TeamSize(context, count, n);
        WEIR_RETURN_IF_ERROR(
            ForEach(context, count, team_size, TakeLuStep<T>{system, step, team_size}, n));
      }
      return absl::OkStatus();
    };
    WEIR_RETURN_IF_ERROR(TransposeInto(context, system.lu.cells, args.inputs[0]));
    WEIR_RETURN_IF_ERROR(take({{kMeasureRow, n},
                               {kMeasureCol, n},
                               {kTestBalance, 1},
                               {kRemeasureRow, n},
                               {kRemeasureCol, n},
                               {kChooseScales, 1},
                               {kScaleLine, n}}));
    if (context.stream == nullptr && *system.non_finite != 0) return absl::OkStatus();
    WEIR_RETURN_IF_ERROR(Factor(context, arrays, LibraryInfoIn(args.verdict, kLibraryInfo)));
    WEIR_RETURN_IF_ERROR(Substitute(context, arrays, /*is_upper=*/true, system.probe.cells, 1));
    WEIR_RETURN_IF_ERROR(
        take({{kCheckPivot, n}, {kMeasureProbe, 1}, {kLoadTrials, n}, {kLoadSide, system.sides}}));
    for (const bool is_upper : {false, true}) {
      WEIR_RETURN_IF_ERROR(
          Substitute(context, arrays, is_upper, system.work.cells, System::kTrials + system.sides));
    }
    return take({{kJudgeTrials, n}, {kStoreSide, system.sides}});
  }

  // Sets `order` too. The info reports a pivot of exactly 0, which the check of the pivots finds as
  // well.
  static absl::Status Factor(const StreamContext& context, const Arrays& arrays, int* info) {
    const int n = arrays.system.n;
    T* const lu = arrays.system.lu.cells;
    if (context.stream == nullptr) {
      ByType<T>(sgetrf_, dgetrf_)(&n, &n, lu, &n, arrays.pivots, info);
      CpuLuSteps<T>::TraceRows(arrays.pivots, n, arrays.order);
      return absl::OkStatus();
    }
    WEIR_RETURN_IF_ERROR(
        ToStatus(ByType<T>(cusolverDnSgetrf, cusolverDnDgetrf)(context.solver, n, n, lu, n,
                                                               arrays.scratch, arrays.pivots, info),
                 "getrf"));
    return ForEach(context, 1, n, TraceRows{arrays.pivots, n, arrays.order}, n);
  }

  static absl::Status Substitute(const StreamContext& context, const Arrays& arrays, bool is_upper,
                                 T* sides, int cols) {
    const int n = arrays.system.n;
    const T* const lu = arrays.system.lu.cells;
    if (context.stream != nullptr && cols <= kMostSubstitutionCols) {
      return ToStatus(CudaSubstitute(context.stream, lu, n, is_upper, sides, cols, arrays.counters),
                      "substituting");
    }
    const bool on_cpu = context.stream == nullptr;
    if (on_cpu && cols == 1) {
      ByType<T>(cblas_strsv, cblas_dtrsv)(CblasColMajor, is_upper ? CblasUpper : CblasLower,
                                          CblasNoTrans, is_upper ? CblasNonUnit : CblasUnit, n, lu,
                                          n, sides, 1);
      return absl::OkStatus();
    }
    // The CPU's sides are row-major, so it is asked for x'a' = b'.
    return Trsm<T>{.a = lu,
                   .a_stride = n,
                   .b = sides,
                   .b_stride = on_cpu ? cols : n,
                   .rows = on_cpu ? cols : n,
                   .cols = on_cpu ? n : cols,
                   .on_right = on_cpu,
                   .is_upper = is_upper,
                   .is_transposed = on_cpu,
                   .has_unit_diagonal = !is_upper}
        .Run(context);
  }

  std::string Explain(int64_t finding) const override {
    if (finding == kFailedTrial) {
      return "the matrix is singular to working precision: an answer would have no correct digit";
    }
    const int64_t n = spec().inputs[0].rows;
    return absl::StrCat("the matrix is singular: pivot ", n - finding + 2, " of ", n,
                        " is zero to working precision");
  }
};

}  // namespace

std::unique_ptr<Kernel> MakeLibraryLu(const KernelSpec& spec) {
  return MakeSolver<LibraryLu>(spec);
}

}  // namespace weir
