#include "runtime/executable/running.h"

#include <algorithm>
#include <cstring>
#include <memory>

#include "base/at_exit.h"
#include "base/fork.h"
#include "base/host_memory.h"
#include "base/shape.h"
#include "base/status.h"
#include "base/trace.h"
#include "runtime/tuning.h"

namespace weir {

size_t OptionalWorkspace(const Kernel& kernel, size_t spare, size_t budget) {
  return std::min({kernel.OptionalWorkspaceBytes(), spare, MostOptionalWorkspace(budget)}) /
         kBlockAlignment * kBlockAlignment;
}

HostMatrix ReadSlot(const Shape& shape, const void* slot) {
  const auto cells =
      std::make_shared_for_overwrite<double[]>(CeilDiv(shape.bytes(), sizeof(double)));
  std::memcpy(cells.get(), slot, shape.bytes());
  return HostMatrixOver(shape, cells);
}

absl::Status RunKernel(const Kernel& kernel, const StreamContext& context, const KernelArgs& args) {
  const KernelTraits& traits = kernel.traits();
  const TraceRange range(traits.name.c_str());
  const bool is_own_cpu_kernel = context.kind == DeviceKind::kCpu && !traits.runs_user_code;
  const DelayFork delay(is_own_cpu_kernel);
  const auto run = [&] { return CatchExceptions([&] { return kernel.Run(context, args); }); };
  return is_own_cpu_kernel && !traits.has_user_body ? HoldingOffExit(run) : run();
}

}  // namespace weir
