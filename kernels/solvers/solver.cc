#include "kernels/solvers/solver.h"

#include <algorithm>
#include <cmath>

#include "base/shape.h"
#include "base/status.h"
#include "device/cuda/cuda_status.h"
#include "kernels/dense/move.h"
#include "kernels/solvers/checks_cuda.h"

namespace weir {

SolverKernel::SolverKernel(const KernelSpec& spec, bool blocking)
    : Kernel({.name = std::string(Name(spec.op)), .verdicts = 1, .blocking = blocking}),
      spec_(spec) {}

absl::Status SolverKernel::Run(const StreamContext& context, const KernelArgs& args) const {
  const bool on_gpu = context.stream != nullptr;
  WEIR_RETURN_IF_ERROR(ZeroBytes(context, args.verdict, sizeof(Verdict)));
  int64_t* const non_finite = WordOf(args.verdict, kNonFinite);
  for (size_t i = 0; i < args.inputs.size(); ++i) {
    if (ChecksItself(i)) continue;
    const View& input = args.inputs[i];
    WEIR_RETURN_IF_ERROR(WithFloatType(input.dtype, [&]<typename T>(T) {
      const T* cells = input.as<T>();
      if (on_gpu) {
        return ToStatus(CudaFlagNonFinite(context.stream, cells, input.cells(), non_finite),
                        "checking the input");
      }
      *non_finite |=
          !std::all_of(cells, cells + input.cells(), [](T x) { return std::isfinite(x); });
      return absl::OkStatus();
    }));
  }
  // An iteration may never end on NaN, so a kernel that may wait for the answer does.
  int64_t refused = on_gpu ? 0 : *non_finite;
  if (on_gpu && traits().blocking) {
    WEIR_RETURN_IF_ERROR(ToStatus(cudaMemcpyAsync(&refused, non_finite, sizeof refused,
                                                  cudaMemcpyDeviceToHost, context.stream),
                                  "checking the input"));
    WEIR_RETURN_IF_ERROR(ToStatus(cudaStreamSynchronize(context.stream), "checking the input"));
  }
  return refused != 0 ? absl::OkStatus() : Solve(context, args);
}

absl::Status SolverKernel::Judge(const Verdict& verdict) const {
  if (verdict[kNonFinite] != 0) {
    return absl::InvalidArgumentError("the input holds a NaN or an infinity");
  }
  if (verdict[kFinding] != 0) return absl::InvalidArgumentError(Explain(verdict[kFinding]));
  if (verdict[kLibraryInfo] != 0) {
    return absl::InternalError(
        absl::StrCat("the library reported info ", static_cast<int>(verdict[kLibraryInfo])));
  }
  return absl::OkStatus();
}

absl::StatusOr<int> CheckedScratch(const absl::Status& query, int cells) {
  WEIR_RETURN_IF_ERROR(query);
  if (cells < 0)
    return absl::OutOfRangeError("the matrix is too large for cuSOLVER's 32-bit workspace");
  return cells;
}

}  // namespace weir
