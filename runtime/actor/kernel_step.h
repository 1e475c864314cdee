// A step that runs one kernel.

#ifndef WEIR_RUNTIME_ACTOR_KERNEL_STEP_H_
#define WEIR_RUNTIME_ACTOR_KERNEL_STEP_H_

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "kernels/kernel.h"
#include "runtime/actor/blocking_gate.h"
#include "runtime/actor/step.h"
#include "runtime/executable/cost_model.h"
#include "runtime/executable/executable.h"

namespace weir {

// It runs on a compute stream or, if the kernel is blocking, on a thread. Where only the device can
// count a sparse output's entries, it is first launched to do that, and is then ready again.
class KernelStep final : public StreamStep {
 public:
  KernelStep(JobPtr job, Executable::Launch launch, const StepCost& cost);

  // For the caller: has the step itself send these cells of an output as a result of its job, if
  // there is room among its `pinned_bytes`.
  bool AddReply(size_t output, const StepInput& cells, size_t pinned_bytes, size_t result);

  const std::string& name() const override { return kernel_->traits().name; }
  double EstimateSeconds(const ActorParts& parts) const override;
  bool runs_user_code() const override { return kernel_->traits().runs_user_code; }
  void Arrive(Scheduler& scheduler, StepPtr self) override;
  bool MayFollow(Value& input, const ComputeStreams& streams) const override;
  absl::StatusOr<LeaseRequest> Needs(const StreamContext& context, size_t budget) override;
  void Start(Scheduler& scheduler, const StepPtr& self, Lease lease) override;
  bool has_run() const override { return has_run_.load(std::memory_order_acquire); }
  void Finish(const ActorParts& parts) override;

 private:
  struct InlineReply {
    size_t result;  // Of the job.
    size_t output;
    size_t offset;  // In the output.
    size_t pinned_offset;
    Shape shape;
    HostMatrix answer;
  };

  bool HasSparse() const;
  void SizeSparseOutputs();
  // The scratch block holds the verdict, the workspace and a stand-in for missing inputs.
  size_t VerdictBytes() const { return BlockBytes(kernel_->traits().verdicts * sizeof(Verdict)); }
  size_t ScratchBytes() const;
  void Bind(Lease& lease);

  void CountEntries(Scheduler& scheduler, const StepPtr& self, Lease& lease);
  void RunOnThread(Scheduler& scheduler, const StepPtr& self, Lease lease, bool is_timed);
  absl::Status Enqueue(Stream& stream, void* pinned) override;
  absl::Status Clear(const StreamContext& context) const;
  absl::Status EnqueueReplies(Stream& stream, char* pinned);
  absl::Status Collect(const void* pinned) override;
  bool is_certain() const override;
  void NoteEnd(const ActorParts& parts, std::optional<double> seconds) override;

  std::shared_ptr<Kernel> kernel_;
  const ScalarWords scalars_;
  std::optional<Future<void>> compiled_;
  const StepCost cost_;

  std::vector<InlineReply> replies_;

  bool is_counting_ = false;  // This launch only counts the entries of its sparse output.
  std::optional<int64_t> counted_;
  size_t workspace_bytes_ = 0;
  absl::InlinedVector<View, 4> views_;  // Inputs, then outputs.
  KernelArgs args_;
  BlockingGate* gate_ = nullptr;  // If it is a blocking task.

  // The thread that runs the kernel writes these, before the stream passes the step.
  absl::Status run_status_;  // Before `has_run_`, too.
  std::atomic<bool> has_run_ = false;
  absl::Status replies_status_;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_ACTOR_KERNEL_STEP_H_
