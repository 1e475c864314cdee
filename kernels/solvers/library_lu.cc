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

// A record has the ProbeSize, the pivots, and then the rows' and the columns' scales, which are the
// first of a system's integers.
constexpr int64_t kProbeSizeLength = sizeof(ProbeSize) / sizeof(int);

// The libraries are column-major and work in place, so the system is transposed into the workspace,
// or into the factors that are to be kept.
template <typename T>
class LibraryLu final : public SolverKernel {
 public:
  LibraryLu(const KernelSpec& spec, LuPart part) : SolverKernel(spec), part_(part) {}

  absl::StatusOr<size_t> WorkspaceBytes(const StreamContext& context) const override {
    WorkspaceCursor cursor;
    WEIR_RETURN_IF_ERROR(LayOut(context, cursor).status());
    return cursor.used();
  }

 private:
  using System = LuSystem<T>;

  struct Arrays {
    System system;
    int* record;
    int* order;
    int* counters;
    T* scratch;

    int* pivots() const { return record + kProbeSizeLength; }
  };

  bool ChecksItself(size_t /*input*/) const override { return true; }
  bool factors() const { return part_ != LuPart::kSubstitution; }

  absl::StatusOr<Arrays> LayOut(const StreamContext& context, WorkspaceCursor& cursor) const {
    const Shape& a = spec().inputs[0];
    const int64_t sides = part_ == LuPart::kFactors ? 0 : spec().inputs.back().cols;
    // Both libraries index some arrays with 32 bits.
    WEIR_RETURN_IF_ERROR(ToInt(a.rows * std::max(a.cols, sides), "the number of cells").status());
    const int n = static_cast<int>(a.rows);
    if (n == 0) return Arrays{};
    WEIR_ASSIGN_OR_RETURN(const int cols, ToInt(System::kTrials + sides, "the number of columns"));
    const bool on_gpu = context.stream != nullptr;
    int scratch = static_cast<int>(CpuLuSteps<T>::ScratchCells(n));
    if (on_gpu && factors()) {
      WEIR_RETURN_IF_ERROR(
          ToStatus(ByType<T>(cusolverDnSgetrf_bufferSize, cusolverDnDgetrf_bufferSize)(
                       context.solver, n, n, nullptr, n, &scratch),
                   "getrf_bufferSize"));
    }
    int* const order = cursor.Take<int>(n);
    return Arrays{{.n = n,
                   .sides = static_cast<int>(sides),
                   .lu = {cursor.Take<T>(part_ == LuPart::kAll ? a.cells() : 0), 1, n},
                   .probe = {cursor.Take<T>(n), 1},
                   .work = {cursor.Take<T>(a.rows * cols), on_gpu ? 1 : cols, on_gpu ? n : 1},
                   .order = order},
                  cursor.Take<int>(kProbeSizeLength + n + System::IntegerCount(n, sides)),
                  order,
                  cursor.Take<int>(kSubstitutionCounters),
                  cursor.Take<T>(scratch)};
  }

  void Connect(const KernelArgs& args, Arrays& arrays) const {
    System& system = arrays.system;
    system.probe_size = reinterpret_cast<ProbeSize*>(arrays.record);
    system.integers = arrays.pivots() + system.n;
    system.non_finite = WordOf(args.verdict, kNonFinite);
    system.finding = WordOf(args.verdict, kFinding);
    if (factors()) system.a = args.inputs[0].as<T>();
    if (part_ == LuPart::kFactors) {
      system.lu.cells = args.outputs[0].as<T>();
      return;
    }
    if (part_ == LuPart::kSubstitution) system.lu.cells = args.inputs[0].as<T>();
    system.b = args.inputs.back().as<T>();
    system.x = args.outputs[0].as<T>();
  }

  absl::Status Solve(const StreamContext& context, const KernelArgs& args) const override {
    using enum LuStep;
    WorkspaceCursor cursor(args.workspace);
    WEIR_ASSIGN_OR_RETURN(Arrays arrays, LayOut(context, cursor));
    const System& system = arrays.system;
    const int n = system.n;
    if (n == 0) return absl::OkStatus();
    Connect(args, arrays);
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
    if (factors()) {
      WEIR_RETURN_IF_ERROR(TransposeInto(context, system.lu.cells, args.inputs[0]));
      WEIR_RETURN_IF_ERROR(take({{kMeasureRow, n},
                                 {kMeasureCol, n},
                                 {kTestBalance, 1},
                                 {kRemeasureRow, n},
                                 {kRemeasureCol, n},
                                 {kChooseScales, 1},
                                 {kScaleLine, n}}));
      if (context.stream == nullptr && *system.non_finite != 0) {
        // A substitution may run before the verdict is known, and adds up the scales.
        if (part_ == LuPart::kFactors)
          std::fill_n(args.outputs[1].as<int32_t>(), LuRecordLength(n), 0);
        return absl::OkStatus();
      }
      WEIR_RETURN_IF_ERROR(Factor(context, arrays, LibraryInfoIn(args.verdict, kLibraryInfo)));
      WEIR_RETURN_IF_ERROR(FindOrder(context, arrays));
      WEIR_RETURN_IF_ERROR(
          Substitute(context, arrays, /*is_upper=*/true, {system.probe.cells, 1, n}, 1));
      WEIR_RETURN_IF_ERROR(take({{kCheckPivot, n}, {kMeasureProbe, 1}, {kLoadTrials, n}}));
    } else {
      WEIR_RETURN_IF_ERROR(CopyRecord(context, arrays.record, args.inputs[1].as<int32_t>(), n));
      WEIR_RETURN_IF_ERROR(FindOrder(context, arrays));
      if (context.stream == nullptr) on_cpu.MakeFactors();
    }
    WEIR_RETURN_IF_ERROR(take({{kLoadSide, system.sides}}));
    const int first = factors() ? 0 : System::kTrials;
    const Strided<T> solved = {system.work.col(first).cells, system.work.row_step,
                               system.work.col_step};
    for (const bool is_upper : {false, true}) {
      WEIR_RETURN_IF_ERROR(
          Substitute(context, arrays, is_upper, solved, System::kTrials + system.sides - first));
    }
    WEIR_RETURN_IF_ERROR(take({{kJudgeTrials, factors() ? n : 0}, {kStoreSide, system.sides}}));
    if (part_ != LuPart::kFactors) return absl::OkStatus();
    return CopyRecord(context, args.outputs[1].as<int32_t>(), arrays.record, n);
  }

  static absl::Status CopyRecord(const StreamContext& context, int* to, int* from, int n) {
    const auto view = [&](int* cells) {
      return View{{1, LuRecordLength(n), DType::kInt32}, cells};
    };
    return CopyRectangle(context, {view(to)}, {view(from)}, 1, LuRecordLength(n));
  }

  // The info reports a pivot of exactly 0, which the check of the pivots finds as well.
  static absl::Status Factor(const StreamContext& context, const Arrays& arrays, int* info) {
    const int n = arrays.system.n;
    T* const lu = arrays.system.lu.cells;
    if (context.stream == nullptr) {
      ByType<T>(sgetrf_, dgetrf_)(&n, &n, lu, &n, arrays.pivots(), info);
      return absl::OkStatus();
    }
    return ToStatus(ByType<T>(cusolverDnSgetrf, cusolverDnDgetrf)(
                        context.solver, n, n, lu, n, arrays.scratch, arrays.pivots(), info),
                    "getrf");
  }

  // Whatever the pivots are, it gives rows of the matrix.
  static absl::Status FindOrder(const StreamContext& context, const Arrays& arrays) {
    const int n = arrays.system.n;
    if (context.stream != nullptr)
      return ForEach(context, 1, n, TraceRows{arrays.pivots(), n, arrays.order}, n);
    CpuLuSteps<T>::TraceRows(arrays.pivots(), n, arrays.order);
    return absl::OkStatus();
  }

  static absl::Status Substitute(const StreamContext& context, const Arrays& arrays, bool is_upper,
                                 Strided<T> sides, int cols) {
    const int n = arrays.system.n;
    const T* const lu = arrays.system.lu.cells;
    if (context.stream != nullptr && cols <= kMostSubstitutionCols) {
      return ToStatus(
          CudaSubstitute(context.stream, lu, n, is_upper, sides.cells, cols, arrays.counters),
          "substituting");
    }
    const bool on_cpu = context.stream == nullptr;
    const int stride = static_cast<int>(on_cpu ? sides.row_step : sides.col_step);
    if (on_cpu && cols == 1) {
      ByType<T>(cblas_strsv, cblas_dtrsv)(CblasColMajor, is_upper ? CblasUpper : CblasLower,
                                          CblasNoTrans, is_upper ? CblasNonUnit : CblasUnit, n, lu,
                                          n, sides.cells, stride);
      return absl::OkStatus();
    }
    // The CPU's sides are row-major, so it is asked for x'a' = b'.
    return Trsm<T>{.a = lu,
                   .a_stride = n,
                   .b = sides.cells,
                   .b_stride = stride,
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

  const LuPart part_;
};

}  // namespace

int64_t LuRecordLength(int64_t n) { return kProbeSizeLength + 3 * n; }

std::unique_ptr<Kernel> MakeLibraryLu(const KernelSpec& spec, LuPart part) {
  return MakeSolver<LibraryLu>(spec, part);
}

}  // namespace weir
