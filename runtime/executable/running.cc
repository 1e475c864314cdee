#include "runtime/executable/running.h"

#include <algorithm>
#include <cstring>
#include <memory>

#include "base/fork.h"
#include "base/host_memory.h"
#include "base/shape.h"
#include "base/status.h"
#include "base/trace.h"

namespace weir {

size_t OptionalWorkspace(const Kernel& kernel, size_t spare, size_t budget) {
  return std::min({kernel.OptionalWorkspaceBytes(), spare, budget / 16}) / kBlockAlignment *
         kBlockAlignment;
}

HostMatrix ReadSlot(const Shape& shape, const void* slot) {
  const auto cells =
      std::make_shared_for_overwrite<double[]>(CeilDiv(shape.bytes(), sizeof(double)));
  std::memcpy(cells.get(), slot, shape.bytes());
  return HostMatrixOver(shape, cells);
}

absl::Status RunKernel(const Kernel& kernel, const StreamContext& context, const KernelArgs& args) {
  const TraceRange range(kernel.traits().name.c_str());
  const DelayFork delay(context.stream == nullptr && !kernel.traits().runs_user_code);
  return CatchExceptions([&] { return kernel.Run(context, args); });
}

}  // namespace weir
