#include "runtime/interop/copy_bytes.h"

#include "async/parallel.h"
#include "device/cuda/cuda_status.h"

namespace weir {

absl::Status CopyBytes(const TaskContext& context, void* to, const void* from, size_t bytes) {
  if (context.stream == nullptr) {
    ParallelCopy(to, from, bytes);
    return absl::OkStatus();
  }
  return ToStatus(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, context.stream),
                  "copying");
}

}  // namespace weir
