#include "kernels/solvers/solver.h"

#include <algorithm>
#include <cmath>

#include "base/shape.h"
#include "base/status.h"
#include "device/cuda/cuda_status.h"
#include "kernels/solvers/checks_cuda.h"

namespace weir {

SolverKernel::SolverKernel(const KernelSpec& spec, bool blocking)
    : Kernel({.name = std::string(Name(spec.op)), .has_verdict = true, .blocking = blocking}),
      spec_(spec) {}

absl::Status SolverKernel::Run(const StreamContext& context, const KernelArgs& args) const {
  const bool on_gpu = context.stream != nullptr;
  if (on_gpu) {
    WEIR_RETURN_IF_ERROR(
        ToStatus(cudaMemsetAsync(args.verdict, 0, sizeof(Verdict), context.stream), "cudaMemset"));
  } else {
    *args.verdict = {};
  }
  int64_t* const non_finite = WordOf(args.verdict, kNonFinite);
  for (const View& input : args.inputs) {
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
  if (!on_gpu && *non_finite != 0) return absl::OkStatus();
  return Solve(context, args);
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

}  // namespace weir
