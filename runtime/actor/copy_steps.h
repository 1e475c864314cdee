// The steps that only move a value: to the device, from it, or from one device to another.

#ifndef WEIR_RUNTIME_ACTOR_COPY_STEPS_H_
#define WEIR_RUNTIME_ACTOR_COPY_STEPS_H_

#include <functional>
#include <string>
#include <utility>

#include "lineage/node.h"
#include "runtime/actor/step.h"
#include "weir/future.h"
#include "weir/host_matrix.h"

namespace weir {

// Brings its inputs to the device, which its lease does. Its output can be waited for: that is
// empty, or has been written by others.
class UploadStep final : public StreamStep {
 public:
  explicit UploadStep(JobPtr job) : StreamStep(std::move(job), Runner::kStream) {}
  const std::string& name() const override;
};

// Shows another device's actor some finished cells in device memory. The future succeeds once it
// has copied them, and fails at once if it will not. Either way they are then no longer read.
using Offer = std::function<Future<void>(const View&)>;

// Sends its one input as a result of its job: a small one on a compute stream, and any other by the
// reply thread. With an `offer`, it tries that before it goes through the host. A value that has
// left the device is read where it is.
class ReplyStep final : public StreamStep {
 public:
  ReplyStep(JobPtr job, size_t result, StepInput cells, Offer offer = nullptr);

  const std::string& name() const override;
  bool MayFollow(Value& input, const ComputeStreams& streams) const override;
  bool NeedsRunner(const ComputeStreams& streams) const override;
  absl::StatusOr<LeaseRequest> Needs(const StreamContext& context, size_t budget) override;
  bool frees_memory() const override { return true; }
  void Start(Scheduler& scheduler, const StepPtr& self, Lease lease) override;
  void Finish(const ActorParts& parts) override;

 private:
  bool lends() const { return job->purpose() == Job::Purpose::kHostRead; }
  void ReadBelow(Scheduler& scheduler, const StepPtr& self);
  void MakeOffer(Scheduler& scheduler, const StepPtr& self, Lease lease);
  void Download(Scheduler& scheduler, const StepPtr& self, Lease lease);
  absl::Status Enqueue(Stream& stream, void* pinned) override;
  absl::Status Collect(const void* pinned) override;

  const size_t result_;
  const Offer offer_;
  bool is_below_ = false;
  HostMatrix answer_;
};

// Whether a reply's cells are those that the value has on the host, and not a copy.
bool AreLent(const HostMatrix& cells);

// Gives a held value's cells away, as its job's one result: their own block if nothing else can
// reach them, and otherwise a copy.
class ExportStep final : public StreamStep {
 public:
  struct Exported {
    std::shared_ptr<void> cells;
    bool is_copy = false;
  };

  // The job is answered once `exported` is set. It is freed after the work in `last_user`.
  ExportStep(JobPtr job, ValueStore& store, const Attachment& held, CUstream_st* last_user,
             std::shared_ptr<Exported> exported);

  const std::string& name() const override;
  double EstimateSeconds(const ActorParts& parts) const override;
  bool MayFollow(Value&, const ComputeStreams&) const override { return false; }
  absl::StatusOr<LeaseRequest> Needs(const StreamContext& context, size_t budget) override;
  void Start(Scheduler& scheduler, const StepPtr& self, Lease lease) override;
  void Finish(const ActorParts& parts) override;

 private:
  absl::Status Enqueue(Stream& stream, void* pinned) override;

  ValueStore& store_;
  CUstream_st* const last_user_;
  const std::shared_ptr<Exported> exported_;
  std::optional<Lease> lease_;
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
