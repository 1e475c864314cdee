// The methods of Scheduler that launch a step which has its lease.

#include <utility>

#include "runtime/actor/scheduler.h"
#include "runtime/executable/running.h"

namespace weir {

void Scheduler::Launch(const StepPtr& step, Lease lease, const ComputeStreams::Seat& seat) {
  absl::Status enqueued = WaitForAll(*seat.stream, lease.Prerequisites(seat.line));
  const bool is_timed = parts_.cache.NoteLaunch(*step) || parts_.meter.is_tracing();
  const std::shared_ptr<Event> start =
      is_timed ? seat.stream->RecordTimed().value_or(nullptr) : nullptr;
  if (enqueued.ok()) enqueued = Enqueue(*step, *seat.stream, seat.slot);
  const absl::StatusOr<std::shared_ptr<Event>> end =
      start != nullptr ? seat.stream->RecordTimed() : seat.stream->Record();
  const Ticket ticket = parts_.timelines.Append(seat.line, end);
  lease.MarkUsed(ticket);

  const bool ran_well = step->has_run.load(std::memory_order_acquire) && step->run_status.ok();
  MarkLaunched(*step, !enqueued.ok() || !ran_well || step->args.verdict != nullptr);
  parts_.timelines.WhenPassed(ticket, [this, step, seat, start, end = end.value_or(nullptr),
                                       outcome = std::move(enqueued)]() mutable {
    NoteEnd(*step, seat, start.get(), end.get());
    if (outcome.ok()) outcome = Outcome(*step, seat.slot);
    if (step->reply.has_value()) step->answer = ReadSlot(step->inputs[0].shape, seat.slot);
    for (Rider& rider : step->riders)
      rider.answer = ReadSlot(rider.shape, static_cast<char*>(seat.slot) + rider.slot_offset);
    streams_.Give(seat);
    Finish(step, outcome);
  });
}

void Scheduler::NoteEnd(Step& step, const ComputeStreams::Seat& seat, const Event* start,
                        const Event* end) {
  const bool is_timed = start != nullptr && end != nullptr;
  const double seconds = is_timed ? end->SecondsSince(*start).value_or(-1) : -1;
  if (seconds >= 0 && step.kernel != nullptr) parts_.cache.NoteTime(step, seconds);
  parts_.meter.NoteEnd(step, seconds >= 0 ? seconds : parts_.cache.Estimate(step));
  if (!is_timed || !parts_.meter.is_tracing()) return;
  const Clock::time_point now = Clock::now();
  parts_.meter.TraceSpan(step, streams_.name(seat), parts_.meter.TimeOf(*start, now),
                         parts_.meter.TimeOf(*end, now));
}

void Scheduler::Measure(const StepPtr& step, Lease lease, const ComputeStreams::Seat& seat) {
  absl::Status enqueued = WaitForAll(*seat.stream, lease.Prerequisites(seat.line));
  if (enqueued.ok()) enqueued = Enqueue(*step, *seat.stream, seat.slot);
  const Ticket ticket = parts_.timelines.Append(seat.line, seat.stream->Record());
  lease.MarkUsed(ticket);
  parts_.timelines.WhenPassed(ticket, [this, step, seat, outcome = std::move(enqueued)]() mutable {
    outcome.Update(parts_.timelines.health());
    if (outcome.ok()) outcome = Outcome(*step, seat.slot);
    if (outcome.ok()) step->measured = static_cast<const Verdict*>(seat.slot)->back();
    step->has_run = false;
    streams_.Give(seat);
    if (MayRun(step, outcome)) Advance(step);
  });
}

void Scheduler::RunRoutine(const StepPtr& step, Lease lease, size_t lane) {
  Routine::Places places = {.scratch = static_cast<char*>(lease.scratch())};
  for (const View& input : step->views) places.leased.push_back(input.data);
  Events after = lease.Prerequisites(kNoStream);
  // A guest would not be traced, and would have users' tasks destroyed on the lane.
  const bool may_stay =
      lanes_may_stay_ && !parts_.meter.is_tracing() && step->routine->tasks.empty();
  lanes_.Run(
      lane, step, std::move(places), std::move(after), may_stay,
      [this, step, lane, lease = std::move(lease)](const ReplayLane::Outcome& outcome) mutable {
        if (outcome.failures.empty()) lease.ReserveScratch(lanes_.line(lane));
        lanes_.Give(lane);
        parts_.timelines.NoteHealth(outcome.health);
        const absl::Status& health = parts_.timelines.health();
        for (const auto& [job, failure] : outcome.failures)
          job->Fail(health.ok() ? failure : health);
        if (parts_.meter.is_tracing())
          parts_.meter.TraceSpan(*step, lanes_.name(lane), outcome.start, outcome.end);
        MarkLaunched(*step, /*is_doubtful=*/false);
        Finish(step, absl::OkStatus());
      });
}

void Scheduler::RunBlocking(const StepPtr& step, Lease lease) {
  Events after = lease.Prerequisites(kNoStream);
  blocking_.Run(*step, std::move(after),
                [this, step, lease = std::move(lease), is_timed = parts_.cache.NoteLaunch(*step),
                 start = Clock::now()](const absl::Status& outcome, const absl::Status& health,
                                       const std::string& thread) {
                  const Clock::time_point end = Clock::now();
                  parts_.timelines.NoteHealth(health);
                  if (is_timed) parts_.cache.NoteTime(*step, Seconds(end - start));
                  parts_.meter.NoteEnd(*step, Seconds(end - start));
                  if (parts_.meter.is_tracing()) parts_.meter.TraceSpan(*step, thread, start, end);
                  if (TaskTerms* terms = step->terms.get();
                      outcome.ok() && terms && terms->exports_to)
                    terms->exported = lease.GiveAway(*terms->exports_to);
                  parts_.gate.Leave();
                  Unpark(step->order);
                  MarkLaunched(*step, !outcome.ok());
                  Finish(step, outcome);
                });
}

void Scheduler::Download(const StepPtr& step, Lease lease) {
  const View& answer = step->views[0];
  Events after = lease.Prerequisites(kNoStream);
  parts_.transfers.Download({answer.data, answer.bytes()}, std::move(after),
                            [this, step, lease = std::move(lease), start = Clock::now()](
                                const absl::StatusOr<std::shared_ptr<void>>& cells) {
                              if (cells.ok())
                                step->answer = HostMatrixOver(step->inputs[0].shape, *cells);
                              if (parts_.meter.is_tracing())
                                parts_.meter.TraceSpan(*step, "reply", start, Clock::now());
                              MarkLaunched(*step, /*is_doubtful=*/false);
                              Finish(step, cells.status());
                            });
}

}  // namespace weir
