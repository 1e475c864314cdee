// The methods of Scheduler for the two ends of a copy between devices.

#include <utility>

#include "runtime/actor/scheduler.h"

namespace weir {
namespace {

// Only now is it known how many entries a sparse value has.
void SizeOutput(Step& fetch, const Shape& shape) {
  StepOutput& output = fetch.outputs[0];
  output.shape = shape;
  output.value->SetEntries(shape.entries);
  output.value->progress().seconds = output.value->provenance().host_seconds;
}

}  // namespace

void Scheduler::MakeOffer(const StepPtr& step, Lease lease) {
  // The value is settled, but may be on its way back from a lower tier.
  const Ticket written = step->inputs[0].value->written();
  parts_.timelines.WhenPassed(written, [this, step, lease = std::move(lease)]() mutable {
    if (!parts_.timelines.health().ok()) return Download(step, std::move(lease));
    // The lease must end on this thread, and the other actor may answer before OnReady returns.
    auto conclude = [this, step, lease = std::move(lease)](const absl::Status& copied) mutable {
      if (!copied.ok() && !step->job->is_finished()) return Download(step, std::move(lease));
      MarkLaunched(*step, /*is_doubtful=*/false);
      Finish(step, copied);
    };
    step->offer(step->views[0])
        .OnReady(nullptr, [&mailbox = parts_.mailbox,
                           conclude = std::move(conclude)](absl::Status copied) mutable {
          mailbox.Post([conclude = std::move(conclude), copied = std::move(copied)]() mutable {
            conclude(copied);
          });
        });
  });
}

bool Scheduler::OpenFetchStream() {
  if (fetch_stream_ != nullptr) return true;
  fetch_stream_ = parts_.device.CreateStream({.name = "fetch"}).value_or(nullptr);
  if (fetch_stream_ != nullptr) fetch_line_ = parts_.timelines.AddStream();
  return fetch_stream_ != nullptr;
}

void Scheduler::TakeOffer(const StepPtr& fetch, const View& cells, Promise<void> copied) {
  const auto decline = [&] { copied.Set(absl::UnavailableError("the offer was declined")); };
  if (!fetches_.contains(fetch) || cells.bytes() == 0 || !OpenFetchStream()) return decline();
  SizeOutput(*fetch, cells);
  std::optional<Lease> lease = parts_.residency.TryAcquire(
      {.writes = {fetch->outputs[0].value}, .request = fetch->request, .stream = fetch_line_});
  if (!lease.has_value()) return decline();
  fetches_.erase(fetch);
  absl::Status enqueued = WaitForAll(*fetch_stream_, lease->Prerequisites(fetch_line_));
  if (enqueued.ok())
    enqueued =
        fetch_stream_->Copy(Lease::DataOf(*fetch->outputs[0].value), cells.data, cells.bytes());
  const Ticket ticket = parts_.timelines.Append(fetch_line_, fetch_stream_->Record());
  lease->MarkUsed(ticket);
  MarkLaunched(*fetch, /*is_doubtful=*/!enqueued.ok());
  parts_.meter.NoteFetch(cells.bytes(), /*is_from_peer=*/true);
  parts_.timelines.WhenPassed(
      ticket, [this, fetch, copied = std::move(copied), enqueued = std::move(enqueued),
               start = Clock::now()]() mutable {
        if (parts_.meter.is_tracing()) parts_.meter.TraceSpan(*fetch, "fetch", start, Clock::now());
        copied.Set(absl::OkStatus());
        Finish(fetch, enqueued);
      });
}

// The cells become an input, whose block the output takes over once it is uploaded.
void Scheduler::Deliver(const StepPtr& fetch, const Result<HostMatrix>& cells) {
  if (fetches_.erase(fetch) == 0 || !MayRun(fetch, cells.status())) return;
  const Shape& shape = cells->shape();
  SizeOutput(*fetch, shape);
  Value& input = *fetch->inputs
                      .emplace_back(parts_.store.CreateInput(Key::Unique(), shape, cells->cells(),
                                                             /*listed=*/false),
                                    shape)
                      .value;
  input.MarkKnown();
  parts_.tiers.Expect(input, fetch->order);
  fetch->terms = std::make_shared<TaskTerms>(TaskTerms{.overwrites = {{0, 0}}});
  parts_.meter.NoteFetch(shape.bytes(), /*is_from_peer=*/false);
  Advance(fetch);
}

}  // namespace weir
