#include "runtime/actor/step.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "runtime/actor/scheduler.h"

namespace weir {

absl::Status Step::Blame(const absl::Status& failure) const { return Annotate(failure, name()); }

double Step::EstimateSeconds(const ActorParts& parts) const {
  return TypicalSeconds(parts.device.rates(), 0);
}

void Step::Arrive(Scheduler& scheduler, StepPtr self) { scheduler.Advance(std::move(self)); }

absl::StatusOr<LeaseRequest> Step::Needs(const StreamContext&, size_t) {
  LeaseRequest needs = {.request = request};
  for (StepInput& input : inputs) {
    if (input.shape.is_sparse()) input.shape = input.value->shape();
    input.is_missing = input.value->has_failed();
    if (!input.is_missing) needs.reads.push_back(input.value);
  }
  std::ranges::sort(needs.reads);
  needs.reads.erase(std::ranges::unique(needs.reads).begin(), needs.reads.end());
  for (const StepOutput& output : outputs) needs.writes.push_back(output.value);
  return needs;
}

absl::Status Step::InputFailure(const Reads& reads) const {
  for (size_t i = reads.begin; i < std::min(reads.end, inputs.size()); ++i) {
    const Value& input = *inputs[i].value;
    if (input.has_failed() && reads.Has(i)) return input.failure();
  }
  return absl::OkStatus();
}

absl::Status Step::Failure(const Reads& reads) const {
  absl::Status failure = InputFailure(reads);
  failure.Update(status);
  return failure;
}

size_t Step::OperandBytes() const {
  size_t bytes = 0;
  for (const StepInput& input : inputs) bytes += input.shape.bytes();
  for (const StepOutput& output : outputs) bytes += output.shape.bytes();
  return bytes;
}

void StreamStep::Launch(Scheduler& scheduler, const StepPtr& self, Lease& lease, bool is_timed) {
  const ActorParts& parts = scheduler.parts();
  Stream& stream = *slot->stream;
  absl::Status enqueued = WaitForAll(stream, lease.Prerequisites(slot->line));
  std::shared_ptr<Event> start =
      is_timed || parts.meter.is_tracing() ? stream.RecordTimed().value_or(nullptr) : nullptr;
  if (enqueued.ok()) enqueued = Enqueue(stream, slot->pinned);
  const absl::StatusOr<std::shared_ptr<Event>> end =
      start != nullptr ? stream.RecordTimed() : stream.Record();
  const Ticket ticket = parts.timelines.Append(slot->line, end);
  lease.MarkUsed(ticket);
  scheduler.MarkLaunched(*this, /*is_doubtful=*/!enqueued.ok() || !is_certain());
  parts.timelines.WhenPassed(ticket, [this, &scheduler, &parts, self, start = std::move(start),
                                      end = end.value_or(nullptr), enqueued = std::move(enqueued)] {
    const bool has_times = start != nullptr && end != nullptr;
    const double seconds = has_times ? end->SecondsSince(*start).value_or(-1) : -1;
    NoteEnd(parts, seconds >= 0 ? std::optional(seconds) : std::nullopt);
    StepEnd ended = {enqueued.ok() ? Collect(slot->pinned) : enqueued};
    if (has_times && parts.meter.is_tracing()) {
      const Clock::time_point now = Clock::now();
      ended.track = scheduler.runners().streams().name(*slot);
      ended.start = parts.meter.TimeOf(*start, now);
      ended.end = parts.meter.TimeOf(*end, now);
    }
    scheduler.Finish(self, ended);
  });
}

}  // namespace weir
