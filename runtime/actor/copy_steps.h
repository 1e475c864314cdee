// The steps that only move a value: to the device, from it, or from one device to another.

#ifndef WEIR_RUNTIME_ACTOR_COPY_STEPS_H_
#define WEIR_RUNTIME_ACTOR_COPY_STEPS_H_

#include <functional>
#include <string>
#include <utility>

#include "runtime/actor/step.h"
#include "weir/future.h"
#include "weir/host_matrix.h"

namespace weir {

// Brings its inputs to the device, which its lease does. Its empty output can be waited for.
class UploadStep final : public StreamStep {
 public:
  explicit UploadStep(JobPtr job) : StreamStep(std::move(job), Runner::kStream) {}
  const std::string& name() const override;
};

// Shows another device's actor some finished cells in device memory. The future succeeds once it
// has copied them, and fails at once if it will not. Either way they are then no longer read.
using Offer = std::function<Future<void>(const View&)>;

// Sends its one input as a result of its job: a small one on a compute stream, and any other by the
// reply thread. With an `offer`, it tries that before it goes through the host.
class ReplyStep final : public StreamStep {
 public:
  ReplyStep(JobPtr job, size_t result, StepInput cells, Offer offer = nullptr);

  const std::string& name() const override;
  bool MayFollow(Value& input, const ComputeStreams& streams) const override;
  bool NeedsRunner(const ComputeStreams& streams) const override;
  bool frees_memory() const override { return true; }
  void Start(Scheduler& scheduler, const StepPtr& self, Lease lease) override;
  void Finish(const ActorParts& parts) override;

 private:
  void MakeOffer(Scheduler& scheduler, const StepPtr& self, Lease lease);
  void Download(Scheduler& scheduler, const StepPtr& self, Lease lease);
  absl::Status Enqueue(Stream& stream, void* pinned) override;
  absl::Status Collect(const void* pinned) override;

  const size_t result_;
  const Offer offer_;
  HostMatrix answer_;
};

// Gets its one output from another device, or from a future. It is suspended until the cells come.
class FetchStep final : public StreamStep {
 public:
  // If the cells are to come from a `supplier`, that is cancelled when the step is skipped.
  FetchStep(JobPtr job, const Claim& output, JobPtr supplier);

  // As Offer says. It is taken only if there is room without waiting: the other device keeps a
  // lease meanwhile, and two that waited for each other's leases would hang. If it says
  // no, it has left `copied` alone.
  bool TakeOffer(Scheduler& scheduler, const StepPtr& self, const View& cells,
                 Promise<void>& copied);
  // Gives it its cells on the host, unless it has taken an offer or has ended.
  void Deliver(Scheduler& scheduler, const StepPtr& self, const Result<HostMatrix>& cells);

  const std::string& name() const override;
  absl::Status Blame(const absl::Status& failure) const override;
  void Arrive(Scheduler& scheduler, StepPtr self) override;
  absl::StatusOr<LeaseRequest> Needs(const StreamContext& context, size_t budget) override;
  void Start(Scheduler& scheduler, const StepPtr& self, Lease lease) override;
  void Skip() override;

 private:
  void SizeOutput(const Shape& shape);

  const JobPtr supplier_;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_ACTOR_COPY_STEPS_H_
