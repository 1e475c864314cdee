#include "runtime/actor/copy_steps.h"

#include "absl/base/no_destructor.h"
#include "base/fork.h"
#include "base/shape.h"
#include "base/trace.h"
#include "runtime/actor/scheduler.h"
#include "runtime/executable/running.h"

namespace weir {

namespace {

// The mark is the deleter's type, so it travels with every copy of the pointer.
struct Lender {
  void operator()(const void*) { loan.reset(); }
  std::shared_ptr<const void> loan;
};

HostMatrix LentCells(const StepInput& cells, const void* value, std::shared_ptr<const void> loan) {
  return HostMatrixOver(cells.shape,
                        std::shared_ptr<const void>(static_cast<const char*>(value) + cells.offset,
                                                    Lender{std::move(loan)}));
}

}  // namespace

bool AreLent(const HostMatrix& cells) { return std::get_deleter<Lender>(cells.cells()) != nullptr; }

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
  return offer_ == nullptr && !is_below_ && bytes <= streams.pinned_bytes();
}

// Nothing is granted between this and its own empty lease, so the value stays where it is.
absl::StatusOr<LeaseRequest> ReplyStep::Needs(const StreamContext& context, size_t budget) {
  absl::StatusOr<LeaseRequest> needs = Step::Needs(context, budget);
  const Value& value = *inputs[0].value;
  const bool is_whole = inputs[0].shape.bytes() == value.bytes();
  is_below_ = offer_ == nullptr && !value.on_device() &&
              (value.has_source() ? lends() : value.has_copy() && (is_whole || !value.on_disk()));
  if (is_below_) needs->reads.clear();
  return needs;
}

void ReplyStep::ReadBelow(Scheduler& scheduler, const StepPtr& self) {
  const ActorParts& parts = scheduler.parts();
  const StepInput& cells = inputs[0];
  if (cells.value->has_source()) {
    answer_ = LentCells(cells, cells.value->source().get(), cells.value->source());
    return scheduler.Finish(self, {});
  }
  const std::shared_ptr<LentCopy> copy = parts.tiers.LendCopy(*cells.value);
  const bool is_in_one_piece = copy->on_host.has_value() && copy->on_host->size() == 1;
  const size_t alignment = cells.shape.is_sparse() ? sizeof(int64_t) : SizeOf(cells.shape.dtype);
  if (lends() && is_in_one_piece && copy->on_host->front().start % alignment == 0) {
    const auto give_back = [&tiers = parts.tiers, mailbox = parts.mailbox.shared_from_this(), copy,
                            memory = parts.transfers.host_cache_memory()](const void*) {
      if (!WasInherited(Unforkable::kRuntime))
        mailbox->Post([&tiers, copy] { tiers.ReturnCopy(*copy); });
    };
    answer_ = LentCells(cells, AddressOf(copy->on_host->front()), {copy.get(), give_back});
    return scheduler.Finish(self, {});
  }
  parts.transfers.ReadCopy(
      copy, cells.offset, cells.shape.bytes(),
      [this, &scheduler, self, copy,
       start = Clock::now()](const absl::StatusOr<std::shared_ptr<void>>& read) {
        scheduler.parts().tiers.ReturnCopy(*copy);
        if (read.ok()) answer_ = HostMatrixOver(inputs[0].shape, *read);
        scheduler.Finish(self, {read.status(), {}, "reply", start, Clock::now()});
      });
}

void ReplyStep::Start(Scheduler& scheduler, const StepPtr& self, Lease lease) {
  if (slot.has_value()) return StreamStep::Start(scheduler, self, std::move(lease));
  if (is_below_) return ReadBelow(scheduler, self);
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

ExportStep::ExportStep(JobPtr job, ValueStore& store, const Attachment& held,
                       CUstream_st* last_user, std::shared_ptr<Exported> exported)
    : StreamStep(std::move(job), Runner::kStream),
      store_(store),
      last_user_(last_user),
      exported_(std::move(exported)) {
  for (const Claim& claim : held.claims) inputs.emplace_back(claim, claim->provenance().shape);
  const Shape& shape = inputs[0].shape;
  outputs.emplace_back(store.Create(Key::Unique(), {"Export", shape}, /*listed=*/false), shape);
}

const std::string& ExportStep::name() const { return outputs[0].value->provenance().name; }

double ExportStep::EstimateSeconds(const ActorParts& parts) const {
  return TypicalSeconds(parts.device.rates(), static_cast<double>(OperandBytes()));
}

absl::StatusOr<LeaseRequest> ExportStep::Needs(const StreamContext& context, size_t budget) {
  absl::StatusOr<LeaseRequest> needs = Step::Needs(context, budget);
  const Claim& cells = inputs[0].claim;
  if (!cells->has_source()) store_.UnlistIfUnshared(cells);
  exported_->is_copy = !cells->is_private();
  if (exported_->is_copy) return needs;
  needs->writes.clear();
  needs->handovers.emplace_back(inputs[0].value, outputs[0].value);
  return needs;
}

void ExportStep::Start(Scheduler& scheduler, const StepPtr& self, Lease lease) {
  lease_ = std::move(lease);
  lease_->HandOver();
  Launch(scheduler, self, *lease_, /*is_timed=*/false);
}

absl::Status ExportStep::Enqueue(Stream& stream, void*) {
  const size_t bytes = inputs[0].shape.bytes();
  if (!exported_->is_copy || bytes == 0) return absl::OkStatus();
  return stream.Copy(Lease::DataOf(*outputs[0].value), inputs[0].view().data, bytes);
}

void ExportStep::Finish(const ActorParts&) {
  const absl::Status failure = Failure();
  if (failure.ok() && outputs[0].shape.cells() > 0) exported_->cells = lease_->GiveAway(last_user_);
  lease_.reset();
  job->Answer(0, failure.ok() ? Result<HostMatrix>(HostMatrix()) : failure);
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
