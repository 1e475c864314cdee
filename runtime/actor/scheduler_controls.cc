// The methods of Scheduler for priorities, cancellation and deadlines.

#include <algorithm>
#include <utility>

#include "runtime/actor/scheduler.h"

namespace weir {
namespace {

bool IsPlanned(Value& value) { return value.progress().stage == Value::Stage::kPlanned; }

}  // namespace

// Whatever the value still has to wait for is promoted to its reader's priority.
void Scheduler::NoteReader(Value& value, Priority priority) {
  if (!IsPlanned(value)) return;
  ++value.progress().readers;
  for (absl::InlinedVector<Value*, 4> pending = {&value}; !pending.empty();) {
    const StepPtr step = ProducerOf(*pending.back());
    pending.pop_back();
    if (step == nullptr || step->priority >= priority || step->phase >= Step::Phase::kStarted)
      continue;
    const bool is_ready = step->phase == Step::Phase::kReady;
    if (is_ready) QueueOf(*step).Remove(*step);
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
    if (step->phase == Step::Phase::kStarted) continue;  // It fails when it hears about its lease.
    if (step->phase == Step::Phase::kReady) QueueOf(*step).Remove(*step);
    MayRun(step, absl::OkStatus());
    // Whatever it was waiting for still refers to it.
    step->inputs.clear();
    step->routine.reset();
  }
}

bool Scheduler::TryWithdraw(Step& step) {
  const auto is_read = [](const StepOutput& output) {
    return output.value->progress().readers > 0;
  };
  if (step.is_withdrawn || step.phase == Step::Phase::kLaunched || !step.job->work().is_withdrawn ||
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

void Scheduler::WatchDeadline(const JobPtr& job) {
  if (deadlines_.size() >= prune_deadlines_at_) {
    absl::erase_if(deadlines_, [](const auto& entry) { return entry.second.expired(); });
    prune_deadlines_at_ = 2 * deadlines_.size() + 64;
  }
  deadlines_.emplace(*job->deadline(), job);
}

void Scheduler::ExpireJobs() {
  for (const Clock::time_point now = Clock::now();
       !deadlines_.empty() && deadlines_.begin()->first <= now;) {
    const JobPtr job = deadlines_.extract(deadlines_.begin()).mapped().lock();
    if (job == nullptr) continue;
    job->Cancel(DeadlineError());
    if (job->cancellation() != nullptr) Withdraw(*job);
  }
}

std::optional<Clock::time_point> Scheduler::deadline() const {
  std::optional<Clock::time_point> first =
      deadlines_.empty() ? std::nullopt : std::optional(deadlines_.begin()->first);
  for (const std::optional<Clock::time_point>& other : {next_give_up_, gates_.next_poll()}) {
    if (other.has_value()) first = std::min(first.value_or(*other), *other);
  }
  return first;
}

}  // namespace weir
