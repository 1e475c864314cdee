#include "runtime/actor/copy_steps.h"

#include "absl/base/no_destructor.h"
#include "base/shape.h"
#include "base/trace.h"
#include "runtime/actor/scheduler.h"
#include "runtime/executable/running.h"

namespace weir {

const std::string& UploadStep::name() const {
  static const absl::NoDestructor<std::string> kName("Upload");
  return *kName;
}

ReplyStep::ReplyStep(JobPtr job, size_t result, StepInput cells, Offer offer)
    : StreamStep(std::move(job), Runner::kStream), result_(result), offer_(std::move(offer)) {
  inputs.push_back(std::move(cells));
}

const std::string& ReplyStep::name() const {
  static const absl::NoDestructor<std::string> kName("Download");
  return *kName;
}

// Waiting in a stream would hold up whatever came after it there.
bool ReplyStep::MayFollow(Value& input, const ComputeStreams& streams) const {
  return streams.StreamEndingWith(input, priority).has_value() && NeedsRunner(streams);
}

bool ReplyStep::NeedsRunner(const ComputeStreams& streams) const {
  const StepInput& input = inputs[0];
  const size_t bytes = input.shape.is_sparse() ? input.value->bytes() : input.shape.bytes();
  return offer_ == nullptr && bytes <= streams.pinned_bytes();
}

void ReplyStep::Start(Scheduler& scheduler, const StepPtr& self, Lease lease) {
  if (slot.has_value()) return StreamStep::Start(scheduler, self, std::move(lease));
  if (offer_ != nullptr) return MakeOffer(scheduler, self, std::move(lease));
  Download(scheduler, self, std::move(lease));
}

absl::Status ReplyStep::Enqueue(Stream& stream, void* pinned) {
  const View cells = inputs[0].view();
  if (cells.bytes() == 0) return absl::OkStatus();
  const TraceRange range("Download");
  return stream.Copy(pinned, cells.data, cells.bytes());
}

absl::Status ReplyStep::Collect(const void* pinned) {
  answer_ = ReadSlot(inputs[0].shape, pinned);
  return absl::OkStatus();
}

void ReplyStep::MakeOffer(Scheduler& scheduler, const StepPtr& self, Lease lease) {
  const ActorParts& parts = scheduler.parts();
  // The value is settled, but may be on its way back from a lower tier.
  const Ticket written = inputs[0].value->written();
  parts.timelines.WhenPassed(
      written, [this, &scheduler, &parts, self, lease = std::move(lease)]() mutable {
        if (!parts.timelines.health().ok()) return Download(scheduler, self, std::move(lease));
        // The lease must end on this thread, and the other actor may answer before OnReady returns.
        auto conclude = [this, &scheduler, self,
                         lease = std::move(lease)](const absl::Status& copied) mutable {
          if (!copied.ok() && !job->is_finished())
            return Download(scheduler, self, std::move(lease));
          scheduler.Finish(self, {copied});
        };
        offer_(inputs[0].view())
            .OnReady(nullptr, [&mailbox = parts.mailbox,
                               conclude = std::move(conclude)](absl::Status copied) mutable {
              mailbox.Post([conclude = std::move(conclude), copied = std::move(copied)]() mutable {
                conclude(copied);
              });
            });
      });
}

void ReplyStep::Download(Scheduler& scheduler, const StepPtr& self, Lease lease) {
  const View cells = inputs[0].view();
  Events after = lease.Prerequisites(kNoStream);
  scheduler.parts().transfers.Download(
      {cells.data, cells.bytes()}, std::move(after),
      [this, &scheduler, self, lease = std::move(lease),
       start = Clock::now()](const absl::StatusOr<std::shared_ptr<void>>& copy) {
        if (copy.ok()) answer_ = HostMatrixOver(inputs[0].shape, *copy);
        scheduler.Finish(self, {copy.status(), {}, "reply", start, Clock::now()});
      });
}

void ReplyStep::Finish(const ActorParts&) {
  const absl::Status failure = Failure();
  job->Answer(result_, failure.ok() ? Result<HostMatrix>(std::move(answer_)) : failure);
}

FetchStep::FetchStep(JobPtr job, const Claim& output, JobPtr supplier)
    : StreamStep(std::move(job), Runner::kStream), supplier_(std::move(supplier)) {
  outputs.emplace_back(output, output->provenance().shape);
}

const std::string& FetchStep::name() const {
  static const absl::NoDestructor<std::string> kName("Fetch");
  return *kName;
}

// Until it has its cells, it passes on what it is told.
absl::Status FetchStep::Blame(const absl::Status& failure) const {
  return inputs.empty() ? failure : Step::Blame(failure);
}

void FetchStep::Arrive(Scheduler& scheduler, StepPtr self) {
  if (scheduler.MayRun(self, absl::OkStatus())) scheduler.suspended().insert(std::move(self));
}

// Only now is it known how many entries a sparse value has.
void FetchStep::SizeOutput(const Shape& shape) {
  StepOutput& output = outputs[0];
  output.shape = shape;
  output.value->SetEntries(shape.entries);
  output.value->progress().seconds = output.value->provenance().host_seconds;
}

bool FetchStep::TakeOffer(Scheduler& scheduler, const StepPtr& self, const View& cells,
                          Promise<void>& copied) {
  if (!scheduler.suspended().contains(self) || cells.bytes() == 0) return false;
  const ActorParts& parts = scheduler.parts();
  const auto [stream, line] = scheduler.runners().streams().FetchStream(parts.device);
  if (stream == nullptr) return false;
  SizeOutput(cells);
  std::optional<Lease> lease = parts.residency.TryAcquire(
      {.writes = {outputs[0].value}, .request = request, .stream = line});
  if (!lease.has_value()) return false;
  scheduler.suspended().erase(self);
  absl::Status enqueued = WaitForAll(*stream, lease->Prerequisites(line));
  if (enqueued.ok())
    enqueued = stream->Copy(Lease::DataOf(*outputs[0].value), cells.data, cells.bytes());
  const Ticket ticket = parts.timelines.Append(line, stream->Record());
  lease->MarkUsed(ticket);
  scheduler.MarkLaunched(*this, /*is_doubtful=*/!enqueued.ok());
  parts.meter.NoteFetch(cells.bytes(), /*is_from_peer=*/true);
  parts.timelines.WhenPassed(
      ticket, [&scheduler, self, copied = std::move(copied), enqueued = std::move(enqueued),
               start = Clock::now()]() mutable {
        copied.Set(absl::OkStatus());
        scheduler.Finish(self, {enqueued, {}, "fetch", start, Clock::now()});
      });
  return true;
}

// The cells become an input, whose block the output takes over once it is uploaded.
void FetchStep::Deliver(Scheduler& scheduler, const StepPtr& self,
                        const Result<HostMatrix>& cells) {
  if (scheduler.suspended().erase(self) == 0 || !scheduler.MayRun(self, cells.status())) return;
  const ActorParts& parts = scheduler.parts();
  const Shape& shape = cells->shape();
  SizeOutput(shape);
  inputs.emplace_back(
      parts.store.CreateInput(Key::Unique(), shape, cells->cells(), /*listed=*/false), shape);
  inputs[0].value->MarkKnown();
  parts.tiers.Expect(*inputs[0].value, order);
  parts.meter.NoteFetch(shape.bytes(), /*is_from_peer=*/false);
  scheduler.Advance(self);
}

absl::StatusOr<LeaseRequest> FetchStep::Needs(const StreamContext& context, size_t budget) {
  absl::StatusOr<LeaseRequest> needs = Step::Needs(context, budget);
  needs->writes.clear();
  needs->handovers.emplace_back(inputs[0].value, outputs[0].value);
  return needs;
}

void FetchStep::Start(Scheduler& scheduler, const StepPtr& self, Lease lease) {
  lease.HandOver();
  StreamStep::Start(scheduler, self, std::move(lease));
}

void FetchStep::Skip() {
  if (supplier_ != nullptr) supplier_->Cancel(status);
}

}  // namespace weir
