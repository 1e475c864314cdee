#include "runtime/actor/scheduler.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "runtime/tuning.h"

namespace weir {
namespace {

using Stage = Value::Stage;
using Phase = Step::Phase;

// Whether failed inputs leave it nothing to compute.
bool IsPointless(const Step& step) {
  if (step.outputs.empty()) return !step.InputFailure().ok();
  return std::ranges::none_of(
      step.outputs, [&](const StepOutput& output) { return step.InputFailure(output.reads).ok(); });
}

bool IsPlanned(Value& value) { return value.progress().stage == Stage::kPlanned; }

// A callback that is already due runs, and finds the step concluded.
void StopWaiting(Step& step) {
  const std::optional<Step::Wait> wait = std::exchange(step.wait, std::nullopt);
  if (!wait.has_value()) return;
  Value::Progress& progress = wait->input->progress();
  if (wait->is_for_launch ? progress.stage != Stage::kPlanned : progress.stage == Stage::kSettled)
    return;
  (wait->is_for_launch ? progress.on_launched : progress.on_settled).erase(wait->callback);
}

// Whether it can do without the requests that came before it.
bool MayPass(const Admission& admission) {
  return admission.steps.size() == 1 && admission.roots.empty() &&
         std::ranges::all_of(admission.steps[0]->inputs, [](const StepInput& input) {
           return input.value->progress().stage == Stage::kSettled;
         });
}

absl::Status CheckInputsNotRevoked(const Step& step) {
  for (const StepInput& input : step.inputs) WEIR_RETURN_IF_ERROR(input.value->CheckNotRevoked());
  return absl::OkStatus();
}

StepPtr ProducerOf(Value& value) {
  return std::static_pointer_cast<Step>(value.progress().producer.lock());
}

}  // namespace

void Scheduler::Admit(Admission admission) {
  if (admission.job == nullptr) {
    parts_.cache.NoteHits(admission.hits);
    for (const std::shared_ptr<Value>& root : admission.roots) NoteReader(*root, Priority::kNormal);
    return;
  }
  Entry entry = {std::move(admission)};
  if ((!entering_.empty() && !MayPass(entry.admission)) || !Enter(entry))
    entering_.push_back(std::move(entry));
}

bool Scheduler::Enter(Entry& entry) {
  const Admission& admission = entry.admission;
  Job& job = *admission.job;
  if (entry.number == 0) {
    entry.number = ++requests_;
    job.work().live_steps = admission.steps.size();
    parts_.cache.NoteHits(admission.hits);
  }
  const size_t end = std::min(entry.counted + kMostArrivalsInTurn, admission.steps.size());
  for (; entry.counted < end; ++entry.counted) {
    const StepPtr& step = admission.steps[entry.counted];
    step->order = ++arrivals_;
    step->request = entry.number;
    step->priority = job.priority();
    entry.seconds += step->seconds = step->EstimateSeconds(parts_);
    step->status = CheckInputsNotRevoked(*step);
    settler_.Count(*step);
    CountReads(step);
    quotas_.Enter(*step);
    if (job.can_be_cancelled()) job.work().steps.push_back(step);
  }
  if (end < admission.steps.size()) return false;
  job.work().number = entry.number;
  job.work().size_class = SizeClassOf(entry.seconds);
  Open(std::move(entry.admission));
  return true;
}

void Scheduler::Open(Admission admission) {
  Job& job = *admission.job;
  for (const std::shared_ptr<Value>& root : admission.roots) {
    NoteReader(*root, job.priority());
    root->progress().is_held |= root->owner() == job.share().get();
    root->progress().working.Clear();
    if (job.can_be_cancelled()) job.work().roots.push_back(root);
  }
  admission.demands.clear();
  if (job.cancellation() != nullptr) Withdraw(job);
  if (job.deadline().has_value()) deadlines_.Add(admission.job);
  if (job.caller_event() != nullptr)
    return AwaitCallerFor(admission.job, std::move(admission.steps));
  const bool is_wide = admission.steps.size() > kMostArrivalsInTurn;
  for (StepPtr& step : admission.steps)
    is_wide ? arriving_.push_back(std::move(step)) : Arrive(std::move(step));
}

void Scheduler::CountReads(const StepPtr& step) {
  for (const StepInput& input : step->inputs) {
    parts_.tiers.NoteReader(*input.value, step->job->share().get());
    parts_.tiers.Expect(*input.value, step->order);
    NoteReader(*input.value, step->priority);
  }
  for (const StepOutput& output : step->outputs) output.value->progress().producer = step;
}

// It already has a status if its request was planned while a tenant closed.
void Scheduler::Arrive(StepPtr step) {
  if (step->phase >= Phase::kRunning) return;
  if (!step->status.ok() && !MayRun(step, absl::Status(step->status))) return;
  Step& arriving = *step;
  arriving.Arrive(*this, std::move(step));
}

void Scheduler::AwaitCaller(CallerWaits::Wait wait) {
  wait.then = [this, then = std::move(wait.then)](const absl::Status& waited) mutable {
    if (!waited.ok()) parts_.timelines.NoteHealth(runners_.streams().Probe());
    then(waited);
  };
  caller_waits_.Add(std::move(wait));
}

void Scheduler::AwaitCallerFor(const JobPtr& job, std::vector<StepPtr> steps) {
  if (steps.empty()) return;
  const auto shared = std::make_shared<const std::vector<StepPtr>>(std::move(steps));
  AwaitCaller({.event = job->caller_event(),
               .then =
                   [this, shared](const absl::Status& obstacle) {
                     for (const StepPtr& step : *shared) {
                       step->status.Update(obstacle);
                       Arrive(step);
                     }
                   },
               .is_moot =
                   [this, job, shared] {
                     return !aborted_.ok() || (job->work().is_withdrawn &&
                                               std::ranges::all_of(*shared, &Step::is_withdrawn));
                   }});
}

// Whatever the value still has to wait for is promoted to its reader's priority.
void Scheduler::NoteReader(Value& value, Priority priority) {
  if (!IsPlanned(value)) return;
  ++value.progress().readers;
  for (absl::InlinedVector<Value*, 4> pending = {&value}; !pending.empty();) {
    const StepPtr step = ProducerOf(*pending.back());
    pending.pop_back();
    if (step == nullptr || step->priority >= priority || step->phase >= Phase::kLeasing) continue;
    const bool is_ready = step->phase == Phase::kReady;
    if (is_ready) ready_.Remove(*step);
    step->priority = priority;
    step->inputs_met = 0;
    if (is_ready) Advance(step);
    for (const StepInput& input : step->inputs) pending.push_back(input.value.get());
  }
}

void Scheduler::Withdraw(Job& cancelled) {
  Job::Work& work = cancelled.work();
  if (work.number == 0 || std::exchange(work.is_withdrawn, true)) return;
  std::vector<StepPtr> candidates;
  const auto drop_reader = [&](Value& value) {
    if (IsPlanned(value) && --value.progress().readers == 0)
      candidates.push_back(ProducerOf(value));
  };
  for (const std::weak_ptr<Step>& step : std::exchange(work.steps, {}))
    candidates.push_back(step.lock());
  for (const std::weak_ptr<Value>& root : std::exchange(work.roots, {})) {
    if (const std::shared_ptr<Value> value = root.lock()) drop_reader(*value);
  }
  while (!candidates.empty()) {
    const StepPtr step = std::move(candidates.back());
    candidates.pop_back();
    if (step == nullptr || !TryWithdraw(*step)) continue;
    for (const StepInput& input : step->inputs) drop_reader(*input.value);
    if (step->phase == Phase::kLeasing) continue;  // It fails when it hears about its lease.
    if (step->phase == Phase::kReady) ready_.Remove(*step);
    MayRun(step, absl::OkStatus());
    StopWaiting(*step);
    step->inputs.clear();  // Its kernel's compiler, or a queue, may still refer to it.
  }
}

bool Scheduler::TryWithdraw(Step& step) {
  const auto is_read = [](const StepOutput& output) {
    return output.value->progress().readers > 0;
  };
  if (step.is_withdrawn || step.phase >= Phase::kRunning || !step.job->work().is_withdrawn ||
      std::ranges::any_of(step.outputs, is_read)) {
    return false;
  }
  for (size_t i = 0; i < step.outputs.size(); ++i) {
    if (step.outputs[i].value->TryWithdraw()) continue;
    while (i-- > 0) step.outputs[i].value->UndoWithdrawal();
    return false;
  }
  for (const StepOutput& output : step.outputs) parts_.store.Unlist(*output.value);
  return step.is_withdrawn = true;
}

// No step waits in its stream for work of another priority: it would hold up what came after it.
bool Scheduler::HasMet(const Step& step, Value& input) const {
  const Value::Progress& progress = input.progress();
  if (progress.stage != Stage::kLaunched) return progress.stage == Stage::kSettled;
  return progress.urgency == static_cast<int>(step.priority) &&
         step.MayFollow(input, runners_.streams());
}

void Scheduler::Advance(StepPtr step) {
  step->wait.reset();
  if (step->phase >= Phase::kRunning) return;
  step->phase = Phase::kWaiting;
  if (step->is_withdrawn && !MayRun(step, absl::OkStatus())) return;
  for (; step->inputs_met < step->inputs.size(); ++step->inputs_met) {
    Value& input = *step->inputs[step->inputs_met].value;
    if (HasMet(*step, input)) continue;
    Value::Callbacks& callbacks =
        IsPlanned(input) ? input.progress().on_launched : input.progress().on_settled;
    Step& waiting = *step;
    callbacks.emplace_back([this, step = std::move(step)]() mutable { Advance(std::move(step)); });
    waiting.wait = {&input, IsPlanned(input), std::prev(callbacks.end())};
    return;
  }
  step->phase = Phase::kReady;
  ready_.Push(std::move(step));
}

bool Scheduler::Work() {
  if (parked_.next() != kNoWakeUp && Clock::now() >= parked_.next()) Unpark(arrivals_);
  deadlines_.Expire([this](Job& job) {
    job.Cancel(DeadlineError());
    if (job.cancellation() != nullptr) Withdraw(job);
  });
  bool worked = caller_waits_.Poll() || !entering_.empty() || !arriving_.empty();
  // Those that have queued behind a wide one go on as far as the next.
  while (!entering_.empty() && Enter(entering_.front())) entering_.pop_front();
  for (size_t i = 0; i < kMostArrivalsInTurn && !arriving_.empty(); ++i) {
    Arrive(std::move(arriving_.front()));
    arriving_.pop_front();
  }
  for (int starts = 0; starts < kMostStartsInTurn; worked = true) {
    if (settler_.RunOneDue() || parts_.cache.ReleaseUnclaimed() || parts_.residency.Pump())
      continue;
    if (StepPtr released = quotas_.Release()) {
      Advance(std::move(released));
      continue;
    }
    if (!StartNext()) break;
    ++starts;
  }
  if (!aborted_.ok() || (!worked && parts_.residency.is_backed_up())) runners_.lanes().RecallAll();
  return worked;
}

bool Scheduler::StartNext() {
  const bool is_backed_up = parts_.residency.is_backed_up();
  if (is_backed_up && !parts_.residency.may_be_passed()) return false;
  const StepPtr step = ready_.Pop(
      parts_.tiers.available_bytes(), [&](Runner runner, Priority priority, bool is_short) {
        return (is_short || !is_backed_up) && runners_.Seek(runner, priority, is_short);
      });
  if (step == nullptr) return false;
  step->phase = Phase::kLeasing;
  absl::StatusOr<LeaseRequest> needs = step->Needs(runners_.streams().any_context(), parts_.budget);
  if (!MayRun(step, needs.status())) return true;
  const std::optional<absl::Status> allowed = quotas_.Judge(step, *needs);
  if (!allowed.has_value()) step->phase = Phase::kWaiting;
  if (!allowed.has_value() || !MayStart(step, *allowed)) return true;
  needs->is_short = step->is_short;
  needs->stream = runners_.Take(*step, *needs, parts_.budget);
  parts_.residency.Acquire(*std::move(needs)).OnReady([this, step](Result<Lease> lease) {
    Run(step, std::move(lease));
  });
  return true;
}

bool Scheduler::MayRun(const StepPtr& step, const absl::Status& obstacle) {
  if (step->phase >= Phase::kRunning) return false;
  if (aborted_.ok() && obstacle.ok() && !step->is_withdrawn && !IsPointless(*step)) return true;
  step->status = step->is_withdrawn ? *step->job->cancellation()
                 : aborted_.ok()    ? step->Blame(obstacle)
                                    : aborted_;
  step->Skip();
  suspended_.erase(step);
  settler_.MarkLaunched(*step, /*is_doubtful=*/true);
  settler_.Conclude(*step);
  return false;
}

bool Scheduler::MayStart(const StepPtr& step, const absl::Status& obstacle) {
  if (!absl::IsUnavailable(obstacle)) return MayRun(step, obstacle);
  const bool is_parked = aborted_.ok() && !step->is_withdrawn && parked_.Add(step);
  return !is_parked && MayRun(step, absl::ResourceExhaustedError(obstacle.message()));
}

void Scheduler::Run(const StepPtr& step, Result<Lease> lease) {
  if (!MayStart(step, lease.status())) {
    runners_.Give(*step);
    // It may have had a lease.
    if (step->is_open_ended() && !absl::IsUnavailable(lease.status())) Unpark(step->order);
    return;
  }
  step->phase = Phase::kRunning;
  settler_.NoteStart(*step);
  Job& job = *step->job;
  if (!std::exchange(job.work().has_launched, true)) parts_.meter.NoteFirstLaunch(job);
  step->Start(*this, step, *std::move(lease));
}

void Scheduler::Finish(const StepPtr& step, const StepEnd& end) {
  parts_.timelines.NoteHealth(end.health);
  if (parts_.meter.is_tracing() && !end.track.empty()) parts_.meter.TraceSpan(*step, end);
  runners_.Give(*step);
  if (step->is_open_ended()) Unpark(step->order);
  if (step->phase != Phase::kLaunched) settler_.MarkLaunched(*step, !end.outcome.ok());
  // Nothing that ended on a lost device can be trusted.
  const absl::Status& health = parts_.timelines.health();
  step->status = health.ok() ? step->Blame(end.outcome) : health;
  settler_.Settle(step);
}

void Scheduler::Unpark(uint64_t ended_order) {
  for (StepPtr& step : parked_.TakeAll(ended_order)) Advance(std::move(step));
}

void Scheduler::Abort(const absl::Status& reason) {
  aborted_.Update(reason);
  parts_.residency.FailWaiting(aborted_);
  for (const StepPtr& step : std::exchange(suspended_, {})) MayRun(step, aborted_);
  Unpark(arrivals_);
}

void Scheduler::Stop(const absl::Status& reason) {
  Abort(reason);
  leases_.CutOff(*this, reason);
}

std::optional<Clock::time_point> Scheduler::deadline() const {
  const Clock::time_point first =
      std::min({deadlines_.next(), parked_.next(), caller_waits_.next()});
  return first == kNoWakeUp ? std::nullopt : std::optional(first);
}

}  // namespace weir
