#include "runtime/scheduler.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/shape.h"
#include "base/status.h"

namespace weir {
namespace {

using Stage = Value::Stage;

bool IsBlocking(const Step& step) {
  return step.kernel != nullptr && step.kernel->traits().blocking;
}

// Whether failed inputs leave it nothing to compute.
bool IsPointless(const Step& step) {
  if (step.outputs.empty()) return !InputFailure(step).ok();
  return std::ranges::none_of(step.outputs, [&](const StepOutput& output) {
    return InputFailure(step, output.reads).ok();
  });
}

bool MayYetFail(Value& value) {
  return value.progress().stage == Stage::kSettled ? value.has_failed()
                                                   : value.progress().is_doubtful;
}

HostMatrix ReadSlot(const Shape& shape, const void* slot) {
  const auto cells =
      std::make_shared_for_overwrite<double[]>(CeilDiv(shape.bytes(), sizeof(double)));
  std::memcpy(cells.get(), slot, shape.bytes());
  return HostMatrixOver(shape, cells);
}

}  // namespace

Scheduler::Scheduler(const Parts& parts, ComputeStreams streams)
    : parts_(parts), streams_(std::move(streams)), blocking_(parts.device, parts.mailbox) {}

void Scheduler::Admit(std::vector<StepPtr> steps) {
  ++requests_;
  for (StepPtr& step : steps) {
    step->order = ++arrivals_;
    step->request = requests_;
    for (const StepInput& input : step->inputs) parts_.tiers.Expect(*input.value, step->order);
    ++live_steps_;
    std::optional<Future<void>> compiled = std::exchange(step->compiled, std::nullopt);
    if (!compiled.has_value()) {
      Advance(std::move(step));
      continue;
    }
    std::move(*compiled).OnReady(
        nullptr, [this, step = std::move(step)](absl::Status status) mutable {
          parts_.mailbox.Post([this, step = std::move(step), status = std::move(status)] {
            if (MayRun(step, status)) Advance(step);
          });
        });
  }
}

void Scheduler::WhenSettled(Value& value, absl::AnyInvocable<void()> callback) {
  if (value.progress().stage == Stage::kSettled) return callback();
  value.progress().on_settled.push_back(std::move(callback));
}

bool Scheduler::IsLargeReply(const Step& step) const {
  if (!step.reply.has_value()) return false;
  const StepInput& input = step.inputs[0];
  return (input.shape.is_sparse() ? input.value->bytes() : input.shape.bytes()) >
         streams_.slot_bytes();
}

Stage Scheduler::StageAwaited(const Step& step, Value& input) const {
  // A reply that waited in a stream would hold up whatever came after it there.
  if (step.reply.has_value()) {
    const bool can_follow =
        input.progress().stage == Stage::kPlanned || streams_.StreamEndingWith(input).has_value();
    return can_follow && !IsLargeReply(step) ? Stage::kLaunched : Stage::kSettled;
  }
  // Garbage is not for users' code, and as indices it would lead a kernel out of its memory.
  const bool needs_verdict = input.progress().is_doubtful && step.kernel != nullptr &&
                             (step.kernel->traits().runs_user_code || HasSparse(step));
  return needs_verdict ? Stage::kSettled : Stage::kLaunched;
}

void Scheduler::Advance(StepPtr step) {
  for (; step->inputs_met < step->inputs.size(); ++step->inputs_met) {
    Value& input = *step->inputs[step->inputs_met].value;
    Value::Progress& progress = input.progress();
    if (progress.stage >= StageAwaited(*step, input)) continue;
    (progress.stage == Stage::kPlanned ? progress.on_launched : progress.on_settled)
        .emplace_back([this, step = std::move(step)]() mutable { Advance(std::move(step)); });
    return;
  }
  (IsBlocking(*step) ? ready_blocking_ : ready_).Push(std::move(step));
}

bool Scheduler::Work() {
  constexpr int kMostStarts = 8;  // Then the actor reads its mail and polls again.
  if (next_give_up_.has_value() && Clock::now() >= *next_give_up_) Unpark(arrivals_);
  bool worked = false;
  for (int starts = 0; starts < kMostStarts;) {
    if (!due_.empty()) {
      absl::AnyInvocable<void()> callback = std::move(due_.front());
      due_.pop_front();
      callback();
    } else if (!parts_.cache.ReleaseUnclaimed() && !parts_.residency.Pump()) {
      if (!StartNext()) break;
      ++starts;
    }
    worked = true;
  }
  return worked;
}

bool Scheduler::StartNext() {
  if (parts_.residency.is_backed_up()) return false;
  ReadyQueue* queue = !ready_.empty() && streams_.has_seat() ? &ready_ : nullptr;
  if (!ready_blocking_.empty() && parts_.gate.is_open() &&
      (queue == nullptr || ready_blocking_.first_order() < ready_.first_order())) {
    queue = &ready_blocking_;
  }
  if (queue == nullptr) return false;
  Start(queue->Pop(parts_.tiers.available_bytes()));
  return true;
}

bool Scheduler::Park(const StepPtr& step) {
  const Clock::time_point now = Clock::now();
  const Clock::time_point give_up_at = step->give_up_at.value_or(now + parts_.patience);
  if (now >= give_up_at || !aborted_.ok()) return false;
  step->give_up_at = give_up_at;
  next_give_up_ = std::min(next_give_up_.value_or(give_up_at), give_up_at);
  parked_.push_back(step);
  return true;
}

// The wait starts over for steps that arrived after the one that ended. So a queue of tasks takes
// turns, and later arrivals cannot keep a step waiting for ever.
void Scheduler::Unpark(uint64_t ended_order) {
  next_give_up_.reset();
  for (StepPtr& step : std::exchange(parked_, {})) {
    if (step->order > ended_order) step->give_up_at.reset();
    Advance(std::move(step));
  }
}

bool Scheduler::MayRun(const StepPtr& step, const absl::Status& obstacle) {
  if (aborted_.ok() && obstacle.ok() && !IsPointless(*step)) return true;
  step->status = aborted_.ok() ? Blame(*step, obstacle) : aborted_;
  MarkLaunched(*step, /*is_doubtful=*/true);
  Conclude(*step);
  return false;
}

void Scheduler::Start(const StepPtr& step) {
  absl::StatusOr<LeaseRequest> request = RequestFor(*step, streams_.any_context(), parts_.budget);
  if (!MayRun(step, request.status())) return;
  std::optional<ComputeStreams::Seat> seat;
  const bool is_blocking = IsBlocking(*step);
  if (is_blocking) {
    parts_.gate.Enter();
  } else if (!IsLargeReply(*step)) {
    seat = streams_.Take(*step);
    request->stream = seat->line;
  }
  parts_.residency.Acquire(*std::move(request))
      .OnReady([this, step, seat, is_blocking](Result<Lease> lease) {
        absl::Status obstacle = lease.status();
        const bool is_held_up = absl::IsUnavailable(obstacle);
        if (is_held_up) obstacle = absl::ResourceExhaustedError(obstacle.message());
        if ((is_held_up && Park(step)) || !MayRun(step, obstacle)) {
          if (seat.has_value()) streams_.Give(*seat);
          if (is_blocking) parts_.gate.Leave();
          if (is_blocking && !is_held_up) Unpark(step->order);  // It may have had a lease.
          return;
        }
        Bind(*step, *lease);
        if (step->is_measuring) return Measure(step, *std::move(lease), *seat);
        if (step->kernel != nullptr) ++launches_[step->kernel->traits().name];
        if (seat.has_value()) return Launch(step, *std::move(lease), *seat);
        if (step->reply.has_value()) return Download(step, *std::move(lease));
        RunBlocking(step, *std::move(lease));
      });
}

void Scheduler::Launch(const StepPtr& step, Lease lease, const ComputeStreams::Seat& seat) {
  absl::Status enqueued = WaitForAll(*seat.stream, lease.Prerequisites(seat.line));
  const std::shared_ptr<Event> start =
      parts_.cache.NoteLaunch(*step) ? seat.stream->RecordTimed().value_or(nullptr) : nullptr;
  if (enqueued.ok()) enqueued = Enqueue(*step, *seat.stream, seat.slot);
  const absl::StatusOr<std::shared_ptr<Event>> end =
      start != nullptr ? seat.stream->RecordTimed() : seat.stream->Record();
  const Ticket ticket = parts_.timelines.Append(seat.line, end);
  if (start != nullptr && end.ok()) {
    parts_.timelines.WhenPassed(ticket, [this, step, start, end = *end] {
      const absl::StatusOr<double> seconds = end->SecondsSince(*start);
      if (seconds.ok()) parts_.cache.NoteTime(*step, *seconds);
    });
  }
  lease.MarkUsed(ticket);

  const bool ran_well = step->has_run.load(std::memory_order_acquire) && step->run_status.ok();
  MarkLaunched(*step, !enqueued.ok() || !ran_well || step->args.verdict != nullptr);
  parts_.timelines.WhenPassed(ticket, [this, step, seat, outcome = std::move(enqueued)]() mutable {
    if (outcome.ok()) outcome = Outcome(*step, seat.slot);
    if (step->reply.has_value()) step->answer = ReadSlot(step->inputs[0].shape, seat.slot);
    for (Rider& rider : step->riders)
      rider.answer = ReadSlot(rider.shape, static_cast<char*>(seat.slot) + rider.slot_offset);
    streams_.Give(seat);
    Finish(step, outcome);
  });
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

void Scheduler::RunBlocking(const StepPtr& step, Lease lease) {
  Events after = lease.Prerequisites(kNoStream);
  blocking_.Run(*step, std::move(after),
                [this, step, lease = std::move(lease), is_timed = parts_.cache.NoteLaunch(*step),
                 start = Clock::now()](const absl::Status& outcome) {
                  if (is_timed)
                    parts_.cache.NoteTime(
                        *step, std::chrono::duration<double>(Clock::now() - start).count());
                  parts_.gate.Leave();
                  Unpark(step->order);
                  MarkLaunched(*step, !outcome.ok());
                  Finish(step, outcome);
                });
}

void Scheduler::Download(const StepPtr& step, Lease lease) {
  const View& answer = step->views[0];
  Events after = lease.Prerequisites(kNoStream);
  parts_.transfers.Download(
      {answer.data, answer.bytes()}, std::move(after),
      [this, step, lease = std::move(lease)](const absl::StatusOr<std::shared_ptr<void>>& cells) {
        if (cells.ok()) step->answer = HostMatrixOver(step->inputs[0].shape, *cells);
        MarkLaunched(*step, /*is_doubtful=*/false);
        Finish(step, cells.status());
      });
}

void Scheduler::MarkLaunched(Step& step, bool is_doubtful) {
  for (StepInput& input : step.inputs) {
    is_doubtful |= MayYetFail(*input.value);
    parts_.tiers.Forget(*input.value, step.order);
    input.claim = {};
  }
  for (StepOutput& output : step.outputs) {
    Value::Progress& progress = output.value->progress();
    progress.stage = Stage::kLaunched;
    progress.is_doubtful = is_doubtful;
    Queue(progress.on_launched);
    output.claim = {};
  }
  step.inputs_met = 0;
}

void Scheduler::Finish(const StepPtr& step, const absl::Status& outcome) {
  // Nothing that ended on a lost device can be trusted.
  const absl::Status& health = parts_.timelines.health();
  step->status = health.ok() ? Blame(*step, outcome) : health;
  Settle(step);
}

void Scheduler::Settle(const StepPtr& step) {
  for (; step->inputs_met < step->inputs.size(); ++step->inputs_met) {
    Value& input = *step->inputs[step->inputs_met].value;
    if (input.progress().stage != Stage::kSettled) {
      return WhenSettled(input, [this, step] { Settle(step); });
    }
  }
  Conclude(*step);
}

void Scheduler::Conclude(Step& step) {
  for (StepOutput& output : step.outputs) {
    Value& value = *output.value;
    Value::Progress& progress = value.progress();
    progress.stage = Stage::kSettled;
    value.set_awaits_user(false);
    progress.status = InputFailure(step, output.reads);
    progress.status.Update(step.status);
    progress.status.Update(output.verdict);
    if (!progress.status.ok()) {
      parts_.store.Unlist(value);
      value.PublishFailure(step.has_run);
      parts_.cache.NoteUnclaimed(output.value);
    }
    Queue(progress.on_settled);
  }
  for (Rider& rider : step.riders) {
    absl::Status status = step.outputs[rider.output].value->progress().status;
    status.Update(step.riders_status);
    rider.reply.Set(status.ok() ? Result<HostMatrix>(std::move(rider.answer)) : status);
  }
  if (step.reply.has_value()) {
    absl::Status status = InputFailure(step);
    status.Update(step.status);
    step.reply->Set(status.ok() ? Result<HostMatrix>(std::move(step.answer)) : status);
  }
  if (step.kernel != nullptr && step.kernel->traits().runs_user_code) {
    parts_.disposal.Execute([task = std::move(step.kernel)] {});
  }
  --live_steps_;
}

void Scheduler::Queue(std::vector<absl::AnyInvocable<void()>>& callbacks) {
  for (auto& callback : std::exchange(callbacks, {})) due_.push_back(std::move(callback));
}

void Scheduler::Abort(const absl::Status& reason) {
  aborted_.Update(reason);
  parts_.residency.FailWaiting(aborted_);
  Unpark(arrivals_);
}

}  // namespace weir
