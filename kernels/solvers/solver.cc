#include "kernels/solvers/solver.h"

#include "base/shape.h"
#include "base/status.h"
#include "device/cuda/cuda_status.h"
#include "kernels/dense/move.h"
#include "kernels/for_each.h"
#include "kernels/solvers/team.h"
#include "kernels/solvers/vector_loops.h"

namespace weir {

SolverKernel::SolverKernel(const KernelSpec& spec, bool blocking)
    : Kernel({.name = std::string(spec.name),
              .verdicts = 1,
              .blocking = blocking,
              .recording = Recording::kNever}),
      spec_(spec) {}

absl::Status SolverKernel::Run(const StreamContext& context, const KernelArgs& args) const {
  const bool on_gpu = context.stream != nullptr;
  WEIR_RETURN_IF_ERROR(ZeroBytes(context, args.verdict, sizeof(Verdict)));
  int64_t* const non_finite = WordOf(args.verdict, kNonFinite);
  for (size_t i = 0; i < args.inputs.size(); ++i) {
    if (ChecksItself(i)) continue;
    const View& input = args.inputs[i];
    WEIR_RETURN_IF_ERROR(WithFloatType(input.dtype, [&]<typename T>(T) {
      return ForEach(context, 1, input.cells(), FlagNonFinite<T>{input.as<T>(), non_finite});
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

int TeamSize(const StreamContext& context, int64_t lines, int64_t length) {
  constexpr int64_t kManyLines = 1 << 12;
  const bool is_wide = lines >= kManyLines && lines >= kWarpLanes * length;
  return context.stream == nullptr || is_wide ? 1 : kWarpLanes;
}

absl::StatusOr<int> CheckedScratch(const absl::Status& query, int cells) {
  WEIR_RETURN_IF_ERROR(query);
  if (cells < 0)
    return absl::OutOfRangeError("the matrix is too large for cuSOLVER's 32-bit workspace");
  return cells;
}

}  // namespace weir
