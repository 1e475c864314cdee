#include "kernels/solvers/batched_lu.h"

#include <cublas_v2.h>

#include <vector>

#include "base/status.h"
#include "device/cuda/cuda_status.h"
#include "kernels/dense/matmul.h"
#include "kernels/dense/move.h"
#include "kernels/solvers/checks_cuda.h"
#include "kernels/solvers/lu.h"
#include "kernels/solvers/solver.h"
#include "kernels/workspace.h"

namespace weir {
namespace {

// The CPU solves one after another. A GPU transposes all of them into the workspace for cuBLAS, and
// leaves the verdicts that a single solve would.
template <typename T>
class BatchedLu final : public Kernel {
 public:
  BatchedLu(const KernelSpec& member, DeviceKind device, size_t count)
      : Kernel({.name = std::string(Name(member.op)), .verdicts = count}),
        single_(MakeSolve(member, device)),
        n_(static_cast<int>(member.inputs[1].rows)),
        sides_(static_cast<int>(member.inputs[1].cols)),
        batch_{static_cast<unsigned>(count), std::tuple_size_v<Verdict>} {}

  absl::StatusOr<size_t> WorkspaceBytes(const StreamContext& context) const override {
    if (context.stream == nullptr) return single_->WorkspaceBytes(context);
    WorkspaceCursor cursor;
    LayOut(cursor);
    return cursor.used();
  }

  absl::Status Run(const StreamContext& context, const KernelArgs& args) const override {
    if (context.stream != nullptr) return RunOnCuda(context, args);
    for (size_t i = 0; i < batch_.count; ++i) {
      WEIR_RETURN_IF_ERROR(
          single_->Run(context, {args.inputs.subspan(2 * i, 2), args.outputs.subspan(i, 1),
                                 args.workspace, args.workspace_bytes, args.verdict + i}));
    }
    return absl::OkStatus();
  }

  absl::Status Judge(const Verdict& verdict) const override { return single_->Judge(verdict); }

 private:
  struct Arrays {
    T* lu;
    T* x;
    int* pivots;
    int* infos;
    T** lu_list;
    T** x_list;
  };

  int64_t lu_cells() const { return int64_t{n_} * n_; }
  int64_t x_cells() const { return int64_t{n_} * sides_; }

  Arrays LayOut(WorkspaceCursor& cursor) const {
    const size_t count = batch_.count;
    return {cursor.Take<T>(count * lu_cells()),
            cursor.Take<T>(count * x_cells()),
            cursor.Take<int>(count * n_),
            cursor.Take<int>(count),
            cursor.Take<T*>(count),
            cursor.Take<T*>(count)};
  }

  absl::Status RunOnCuda(const StreamContext& context, const KernelArgs& args) const {
    WorkspaceCursor cursor(args.workspace);
    const Arrays arrays = LayOut(cursor);
    std::vector<Move> in;
    std::vector<Move> out;
    for (size_t i = 0; i < batch_.count; ++i) {
      T* const x = arrays.x + i * x_cells();
      in.push_back({arrays.lu + i * lu_cells(), n_, args.inputs[2 * i].data, n_, n_, true});
      in.push_back({x, n_, args.inputs[2 * i + 1].data, sides_, n_, true});
      out.push_back({args.outputs[i].data, sides_, x, n_, sides_, true});
    }
    WEIR_RETURN_IF_ERROR(ZeroBytes(context, args.verdict, batch_.count * sizeof(Verdict)));
    WEIR_RETURN_IF_ERROR(MoveAll(context, in, kDTypeOf<T>));
    WEIR_RETURN_IF_ERROR(
        CheckAndList(context, arrays.lu_list, arrays.lu, lu_cells(), args.verdict));
    WEIR_RETURN_IF_ERROR(CheckAndList(context, arrays.x_list, arrays.x, x_cells(), args.verdict));
    WEIR_RETURN_IF_ERROR(Solve(context, arrays, args.verdict));
    return MoveAll(context, out, kDTypeOf<T>);
  }

  absl::Status CheckAndList(const StreamContext& context, T** list, T* first, int64_t cells,
                            Verdict* verdicts) const {
    WEIR_RETURN_IF_ERROR(
        ToStatus(CudaFlagNonFinite(context.stream, first, cells,
                                   WordOf(verdicts, SolverKernel::kNonFinite), batch_),
                 "checking the input"));
    return ToStatus(CudaListArrays(context.stream, list, first, cells, batch_),
                    "listing the batch");
  }

  // The infos report only pivots of exactly 0, which the check for lost ones finds as well.
  absl::Status Solve(const StreamContext& context, const Arrays& arrays, Verdict* verdicts) const {
    const int count = static_cast<int>(batch_.count);
    WEIR_RETURN_IF_ERROR(SetBlasWorkspace(context, nullptr, 0));
    WEIR_RETURN_IF_ERROR(
        ToStatus(ByType<T>(cublasSgetrfBatched, cublasDgetrfBatched)(
                     context.blas, n_, arrays.lu_list, n_, arrays.pivots, arrays.infos, count),
                 "getrfBatched"));
    WEIR_RETURN_IF_ERROR(
        ToStatus(CudaFindLostPivot(context.stream, arrays.lu, n_,
                                   WordOf(verdicts, SolverKernel::kFinding), batch_),
                 "checking pivots"));
    WEIR_RETURN_IF_ERROR(
        ToStatus(CudaClampPivots(context.stream, arrays.pivots, n_, batch_), "checking pivots"));
    int bad_argument = 0;  // Which the status reports too.
    return ToStatus(ByType<T>(cublasSgetrsBatched, cublasDgetrsBatched)(
                        context.blas, CUBLAS_OP_N, n_, sides_, arrays.lu_list, n_, arrays.pivots,
                        arrays.x_list, n_, &bad_argument, count),
                    "getrsBatched");
  }

  const std::unique_ptr<Kernel> single_;
  const int n_, sides_;
  const Batch batch_;
};

}  // namespace

std::unique_ptr<Kernel> MakeBatchedSolves(const BatchSpec& spec, DeviceKind device) {
  return MakeSolver<BatchedLu>(spec.members[0], device, spec.members.size());
}

}  // namespace weir
