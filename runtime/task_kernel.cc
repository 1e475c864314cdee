#include "runtime/task_kernel.h"

#include <utility>

#include "base/status.h"
#include "device/cuda/cuda_status.h"
#include "lineage/task_call.h"

namespace weir {
namespace {

thread_local bool inside_task = false;

class TaskKernel final : public Kernel {
 public:
  TaskKernel(TaskCall call, BlockingGate& gate)
      : Kernel({.name = call.task->options.name,
                .blocking = call.task->options.blocking,
                .runs_user_code = true}),
        call_(std::move(call)),
        gate_(gate) {}

  absl::StatusOr<size_t> WorkspaceBytes(const StreamContext&) const override {
    return call_.task->options.scratch_bytes;
  }

  absl::Status Run(const StreamContext& context, const KernelArgs& args) const override {
    if (traits().blocking) {
      BlockingGate::CountWaits policy(gate_);
      return Call(context, args);
    }
    RefuseWaits policy;
    return Call(context, args);
  }

 private:
  absl::Status Call(const StreamContext& context, const KernelArgs& args) const {
    const bool on_gpu = context.stream != nullptr;
    inside_task = true;
    absl::Status status = CatchExceptions([&] {
      return call_.task->callback({.inputs = args.inputs,
                                   .outputs = args.outputs,
                                   .scratch = args.workspace,
                                   .parameters = call_.parameters,
                                   .device = on_gpu ? DeviceKind::kCuda : DeviceKind::kCpu,
                                   .stream = context.stream});
    });
    inside_task = false;
    // A launch that the callback did not check would leave the outputs unwritten.
    if (on_gpu) status.Update(ToStatus(cudaGetLastError(), "a CUDA call in the task"));
    return status;
  }

  const TaskCall call_;
  BlockingGate& gate_;
};

}  // namespace

std::unique_ptr<Kernel> MakeTaskKernel(const Node& task, BlockingGate& gate) {
  return std::make_unique<TaskKernel>(TaskCallOf(task), gate);
}

bool IsInsideTask() { return inside_task; }

}  // namespace weir
