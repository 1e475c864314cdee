#include "kernels/sparse/counted.h"

#include <numeric>

#include "base/status.h"
#include "kernels/dense/move.h"
#include "kernels/for_each.h"
#include "kernels/sparse/primitives_cuda.h"
#include "kernels/sparse/structure_loops.h"

namespace weir {

CountedKernel::CountedKernel(const KernelSpec& spec, size_t optional_workspace)
    : Kernel({.name = std::string(spec.name),
              .optional_workspace = optional_workspace,
              .verdicts = 1,
              .recording = Recording::kNever}),
      spec_(spec) {}

absl::StatusOr<size_t> CountedKernel::ScanBytes(const StreamContext& context) const {
  size_t bytes = 0;
  if (context.stream != nullptr)
    WEIR_RETURN_IF_ERROR(ToStatus(
        CudaSumsBefore(context.stream, nullptr, bytes, nullptr, Units() + 1), "sizing a scan"));
  return bytes;
}

absl::StatusOr<size_t> CountedKernel::WorkspaceBytes(const StreamContext& context) const {
  WEIR_ASSIGN_OR_RETURN(const size_t scan_bytes, ScanBytes(context));
  WorkspaceCursor cursor;
  cursor.Take<int64_t>(Units() + 1);
  cursor.Take<char>(scan_bytes);
  return cursor.used() + OwnWorkspace();
}

absl::Status CountedKernel::Run(const StreamContext& context, const KernelArgs& args) const {
  WEIR_ASSIGN_OR_RETURN(size_t scan_bytes, ScanBytes(context));
  WorkspaceCursor cursor(args.workspace);
  auto* const counts = cursor.Take<int64_t>(Units() + 1);
  char* const scratch = cursor.Take<char>(scan_bytes);
  const KernelArgs own = {args.inputs, args.outputs,
                          static_cast<char*>(args.workspace) + cursor.used(),
                          args.workspace_bytes - cursor.used()};
  WEIR_RETURN_IF_ERROR(ZeroBytes(context, counts + Units(), sizeof(int64_t)));
  WEIR_RETURN_IF_ERROR(Count(context, own, counts));
  if (context.stream != nullptr) {
    WEIR_RETURN_IF_ERROR(
        ToStatus(CudaSumsBefore(context.stream, scratch, scan_bytes, counts, Units() + 1),
                 "summing counts"));
  } else {
    std::exclusive_scan(counts, counts + Units() + 1, counts, int64_t{0});
  }
  WEIR_RETURN_IF_ERROR(
      ForEach(context, 1, 1,
              ReportTotal{counts + Units(), Uncounted(), reinterpret_cast<int64_t*>(args.verdict),
                          std::tuple_size_v<Verdict>}));
  return args.outputs.empty() ? absl::OkStatus() : Emit(context, own, counts);
}

}  // namespace weir
