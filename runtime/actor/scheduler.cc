#include "runtime/actor/scheduler.h"

#include <algorithm>
#include <utility>

#include "base/status.h"

namespace weir {
namespace {

using Stage = Value::Stage;
using Phase = Step::Phase;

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

}  // namespace

Scheduler::Scheduler(const Parts& parts, ComputeStreams streams)
    : parts_(parts),
      streams_(std::move(streams)),
      lanes_(parts.device, parts.mailbox, parts.timelines, parts.meter, parts.may_capture),
      blocking_(parts.device, parts.mailbox) {}

Scheduler::Venue Scheduler::VenueOf(const Step& step) {
  if (step.routine.has_value()) return kLane;
  return step.kernel != nullptr && step.kernel->traits().blocking ? kThread : kStream;
}

void Scheduler::Admit(Admission admission) {
  parts_.cache.NoteHits(admission.hits);
  if (admission.job == nullptr) {
    for (const std::shared_ptr<Value>& root : admission.roots) NoteReader(*root, Priority::kNormal);
    return;
  }
  Job& job = *admission.job;
  Job::Work& work = job.work();
  work.number = ++requests_;
  live_steps_ += std::ssize(admission.steps);
  if (work.share != nullptr) work.share->live_steps += std::ssize(admission.steps);
  for (const StepPtr& step : admission.steps) {
    step->order = ++arrivals_;
    step->request = work.number;
    step->priority = job.priority();
    for (const StepInput& input : step->inputs) {
      parts_.tiers.Expect(*input.value, step->order);
      NoteReader(*input.value, step->priority);
    }
    for (const StepOutput& output : step->outputs) output.value->progress().producer = step;
    if (job.can_be_cancelled()) work.steps.push_back(step);
  }
  for (const std::shared_ptr<Value>& root : admission.roots) {
    NoteReader(*root, job.priority());
    if (job.can_be_cancelled()) work.roots.push_back(root);
  }
  admission.demands.clear();
  if (job.cancellation() != nullptr) Withdraw(job);
  if (job.deadline().has_value()) WatchDeadline(admission.job);
  if (work.gate != nullptr) return gates_.Add(std::move(admission.steps));
  for (StepPtr& step : admission.steps) {
    if (!step->is_fetch) {
      AwaitKernel(std::move(step));
    } else if (MayRun(step, absl::OkStatus())) {
      fetches_.insert(std::move(step));
    }
  }
}

// A step that is withdrawn meanwhile does not keep the scheduler alive, but the mailbox stays.
void Scheduler::AwaitKernel(StepPtr step) {
  std::optional<Future<void>> compiled = std::exchange(step->compiled, std::nullopt);
  if (!compiled.has_value()) return Advance(std::move(step));
  std::move(*compiled).OnReady(nullptr, [this, &mailbox = parts_.mailbox,
                                         step = std::move(step)](absl::Status status) mutable {
    mailbox.Post([this, step = std::move(step), status = std::move(status)] {
      if (MayRun(step, status)) Advance(step);
    });
  });
}

void Scheduler::WhenSettled(Value& value, absl::AnyInvocable<void()> callback) {
  if (value.progress().stage == Stage::kSettled) return callback();
  value.progress().on_settled.push_back(std::move(callback));
}

bool Scheduler::IsLargeReply(const Step& step) const {
  if (!step.reply.has_value()) return false;
  if (step.offer != nullptr) return true;
  const StepInput& input = step.inputs[0];
  return (input.shape.is_sparse() ? input.value->bytes() : input.shape.bytes()) >
         streams_.slot_bytes();
}

// A step that waited in its stream would hold up whatever came after it there. So a reply does not,
// and no step does for work of another priority.
Stage Scheduler::StageAwaited(const Step& step, Value& input) const {
  const Value::Progress& progress = input.progress();
  if (progress.stage == Stage::kPlanned) return Stage::kLaunched;
  if (progress.urgency != static_cast<int>(step.priority)) return Stage::kSettled;
  if (step.reply.has_value()) {
    const bool can_follow = streams_.StreamEndingWith(input, step.priority).has_value();
    return can_follow && !IsLargeReply(step) ? Stage::kLaunched : Stage::kSettled;
  }
  // Garbage is not for users' code, and as indices it would lead a kernel out of its memory.
  const bool needs_verdict = progress.is_doubtful && step.kernel != nullptr &&
                             (step.kernel->traits().runs_user_code || HasSparse(step));
  return needs_verdict ? Stage::kSettled : Stage::kLaunched;
}

void Scheduler::Advance(StepPtr step) {
  if (step->phase == Phase::kLaunched) return;
  step->phase = Phase::kWaiting;
  if (step->is_withdrawn && !MayRun(step, absl::OkStatus())) return;
  for (; step->inputs_met < step->inputs.size(); ++step->inputs_met) {
    Value& input = *step->inputs[step->inputs_met].value;
    Value::Progress& progress = input.progress();
    if (progress.stage >= StageAwaited(*step, input)) continue;
    (progress.stage == Stage::kPlanned ? progress.on_launched : progress.on_settled)
        .emplace_back([this, step = std::move(step)]() mutable { Advance(std::move(step)); });
    return;
  }
  step->phase = Phase::kReady;
  ReadyQueue& queue = QueueOf(*step);
  queue.Push(std::move(step));
}

bool Scheduler::Work() {
  constexpr int kMostStarts = 8;  // Then the actor reads its mail and polls again.
  if (next_give_up_.has_value() && Clock::now() >= *next_give_up_) Unpark(arrivals_);
  if (!deadlines_.empty()) ExpireJobs();
  bool worked = false;
  gates_.Poll(!aborted_.ok(), [&](const StepPtr& step, const absl::Status& obstacle) {
    if (!obstacle.ok()) parts_.timelines.NoteHealth(streams_.Probe());
    if (MayRun(step, obstacle)) AwaitKernel(step);
    worked = true;
  });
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
  if (!lanes_may_stay_ || !aborted_.ok() || (!worked && parts_.residency.is_backed_up()))
    lanes_.RecallAll();
  return worked;
}

ReadyQueue* Scheduler::FirstStartable(Priority priority) {
  ReadyQueue* first = nullptr;
  for (Venue venue : {kStream, kLane, kThread}) {
    ReadyQueue& queue = ready_[static_cast<int>(priority)][venue];
    if (queue.empty() || (first != nullptr && first->first_order() < queue.first_order())) continue;
    const bool has_room = venue == kStream ? streams_.has_seat(priority)
                          : venue == kLane ? lanes_.has_free(priority)
                                           : parts_.gate.is_open();
    if (has_room) first = &queue;
    if (!has_room && venue == kLane) lanes_.RecallOne(priority);
  }
  return first;
}

bool Scheduler::StartNext() {
  constexpr int kMostPassedOver = 8;
  if (parts_.residency.is_backed_up()) return false;
  ReadyQueue* chosen = nullptr;
  int chosen_level = 0;
  for (int level = kPriorities - 1; level >= 0; --level) {
    ReadyQueue* const queue = FirstStartable(static_cast<Priority>(level));
    if (queue == nullptr || (chosen != nullptr && ++passed_over_[level] <= kMostPassedOver))
      continue;
    chosen = queue;
    chosen_level = level;
  }
  if (chosen == nullptr) return false;
  passed_over_[chosen_level] = 0;
  Start(chosen->Pop(parts_.tiers.available_bytes()));
  return true;
}

bool Scheduler::Park(const StepPtr& step) {
  const Clock::time_point now = Clock::now();
  const Clock::time_point give_up_at = step->give_up_at.value_or(now + parts_.patience);
  if (now >= give_up_at || !aborted_.ok() || step->is_withdrawn) return false;
  step->give_up_at = give_up_at;
  step->phase = Phase::kWaiting;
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
  if (step->phase == Phase::kLaunched) return false;
  if (aborted_.ok() && obstacle.ok() && !step->is_withdrawn && !IsPointless(*step)) return true;
  step->status = step->is_withdrawn ? *step->job->cancellation()
                 : aborted_.ok()    ? Blame(*step, obstacle)
                                    : aborted_;
  if (step->supplier != nullptr) step->supplier->Cancel(step->status);
  if (step->is_fetch) fetches_.erase(step);
  MarkLaunched(*step, /*is_doubtful=*/true);
  Conclude(*step);
  return false;
}

void Scheduler::Start(const StepPtr& step) {
  step->phase = Phase::kStarted;
  absl::StatusOr<LeaseRequest> request = RequestFor(*step, streams_.any_context(), parts_.budget);
  if (!MayRun(step, request.status())) return;
  Place place = {VenueOf(*step)};
  if (place.venue == kThread) {
    parts_.gate.Enter();
  } else if (place.venue == kLane) {
    place.lane = lanes_.Take(step->priority);
    request->stream = lanes_.line(place.lane);
  } else if (!IsLargeReply(*step)) {
    place.seat = streams_.Take(*step);
    request->stream = place.seat->line;
  }
  parts_.residency.Acquire(*std::move(request)).OnReady([this, step, place](Result<Lease> lease) {
    Run(step, place, std::move(lease));
  });
}

void Scheduler::Run(const StepPtr& step, const Place& place, Result<Lease> lease) {
  absl::Status obstacle = lease.status();
  const bool is_held_up = absl::IsUnavailable(obstacle);
  if (is_held_up) obstacle = absl::ResourceExhaustedError(obstacle.message());
  if ((is_held_up && Park(step)) || !MayRun(step, obstacle)) {
    Vacate(place);
    if (place.venue == kThread && !is_held_up) Unpark(step->order);  // It may have had a lease.
    return;
  }
  Bind(*step, *lease);
  if (step->is_measuring) return Measure(step, *std::move(lease), *place.seat);
  step->phase = Phase::kLaunched;
  parts_.meter.NoteLaunch(*step, lease->allocations());
  if (place.venue == kThread) return RunBlocking(step, *std::move(lease));
  if (place.venue == kLane) return RunRoutine(step, *std::move(lease), place.lane);
  if (place.seat.has_value()) return Launch(step, *std::move(lease), *place.seat);
  if (step->offer != nullptr) return MakeOffer(step, *std::move(lease));
  Download(step, *std::move(lease));
}

void Scheduler::Vacate(const Place& place) {
  if (place.seat.has_value()) streams_.Give(*place.seat);
  if (place.venue == kLane) lanes_.Give(place.lane);
  if (place.venue == kThread) parts_.gate.Leave();
}

void Scheduler::MarkLaunched(Step& step, bool is_doubtful) {
  step.phase = Phase::kLaunched;
  for (StepInput& input : step.inputs) {
    is_doubtful |= MayYetFail(*input.value);
    parts_.tiers.Forget(*input.value, step.order);
    input.claim = {};
  }
  for (StepOutput& output : step.outputs) {
    Value::Progress& progress = output.value->progress();
    progress.stage = Stage::kLaunched;
    progress.is_doubtful = is_doubtful;
    progress.urgency = static_cast<int>(step.priority);
    progress.producer.reset();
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
  Job& job = *step.job;
  for (StepOutput& output : step.outputs) {
    Value& value = *output.value;
    Value::Progress& progress = value.progress();
    progress.stage = Stage::kSettled;
    value.set_awaits_user(false);
    progress.status = InputFailure(step, output.reads);
    progress.status.Update(step.status);
    progress.status.Update(output.verdict);
    if (progress.status.ok()) {
      value.PublishSuccess();
    } else {
      parts_.store.Unlist(value);
      value.PublishFailure(step.has_run);
      parts_.cache.NoteUnclaimed(output.value);
    }
    Queue(progress.on_settled);
  }
  for (Rider& rider : step.riders) {
    absl::Status status = step.outputs[rider.output].value->progress().status;
    status.Update(step.riders_status);
    job.Answer(rider.result, status.ok() ? Result<HostMatrix>(std::move(rider.answer)) : status);
  }
  absl::Status status = step.outputs.empty() ? InputFailure(step) : absl::OkStatus();
  status.Update(step.status);
  if (step.reply.has_value())
    job.Answer(*step.reply, status.ok() ? Result<HostMatrix>(std::move(step.answer)) : status);
  if (step.routine.has_value() && !status.ok()) job.Fail(status);
  if (step.kernel != nullptr && step.kernel->traits().runs_user_code) {
    parts_.disposal.Execute([task = std::move(step.kernel)] {});
  } else if (step.routine.has_value() && !step.routine->tasks.empty()) {
    parts_.disposal.Execute([tasks = std::move(step.routine->tasks)] {});
  }
  --live_steps_;
  if (job.work().share != nullptr) --job.work().share->live_steps;
}

void Scheduler::Queue(std::vector<absl::AnyInvocable<void()>>& callbacks) {
  for (auto& callback : std::exchange(callbacks, {})) due_.push_back(std::move(callback));
}

void Scheduler::Abort(const absl::Status& reason) {
  aborted_.Update(reason);
  parts_.residency.FailWaiting(aborted_);
  for (const StepPtr& fetch : std::exchange(fetches_, {})) MayRun(fetch, aborted_);
  Unpark(arrivals_);
}

}  // namespace weir
