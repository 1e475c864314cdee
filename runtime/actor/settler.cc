#include "runtime/actor/settler.h"

#include <algorithm>
#include <utility>
#include "runtime/tuning.h"

namespace weir {

void Settler::WhenSettled(Value& value, absl::AnyInvocable<void()> callback) {
  if (value.progress().stage == Value::Stage::kSettled) return callback();
  value.progress().on_settled.push_back(std::move(callback));
}

void Settler::Count(Step& step) {
  ++live_steps_;
  const auto awaits_defer = [](const StepInput& input) { return input.value->awaits_defer(); };
  if (step.job->share() != nullptr && std::ranges::none_of(step.inputs, awaits_defer))
    NoteStart(step);
}

void Settler::NoteStart(Step& step) {
  if (step.job->share() != nullptr && !std::exchange(step.is_in_share, true))
    ++step.job->share()->live_steps;
}

void Settler::MarkLaunched(Step& step, bool is_doubtful) {
  step.phase = Step::Phase::kLaunched;
  for (StepInput& input : step.inputs) {
    const Value::Progress& progress = input.value->progress();
    is_doubtful |=
        progress.stage == Value::Stage::kSettled ? input.value->has_failed() : progress.is_doubtful;
    parts_.tiers.Forget(*input.value, step.order);
    input.claim = {};
  }
  for (StepOutput& output : step.outputs) {
    Value::Progress& progress = output.value->progress();
    progress.stage = Value::Stage::kLaunched;
    progress.is_doubtful = is_doubtful;
    progress.is_short = step.is_short;
    progress.urgency = static_cast<int>(step.priority);
    progress.producer.reset();
    MakeDue(progress.on_launched);
    output.claim = {};
  }
  step.inputs_met = 0;
}

void Settler::Settle(const StepPtr& step) {
  for (; step->inputs_met < step->inputs.size(); ++step->inputs_met) {
    Value& input = *step->inputs[step->inputs_met].value;
    if (input.progress().stage != Value::Stage::kSettled)
      return WhenSettled(input, [this, step] { Settle(step); });
  }
  Conclude(*step);
}

void Settler::Conclude(Step& step) {
  for (StepOutput& output : step.outputs) {
    Value& value = *output.value;
    Value::Progress& progress = value.progress();
    progress.stage = Value::Stage::kSettled;
    value.set_awaits_user(false);
    progress.status = step.Failure(output.reads);
    progress.status.Update(output.verdict);
    if (progress.status.ok()) {
      value.PublishSuccess();
    } else {
      parts_.store.Unlist(value);
      value.owners().Resize(0);
      value.PublishFailure(step.has_run());
      parts_.cache.NoteUnclaimed(output.value);
    }
    MakeDue(progress.on_settled);
  }
  step.Finish(parts_);
  quotas_.Leave(step);
  --live_steps_;
  // Thousands of steps are slow to free, and their job's record of them is what keeps their memory.
  if (Job::Work& work = step.job->work();
      --work.live_steps == 0 && work.steps.size() > kMostArrivalsInTurn)
    parts_.disposal.Execute([steps = std::exchange(work.steps, {})] {});
  if (step.is_in_share) --step.job->share()->live_steps;
}

bool Settler::RunOneDue() {
  if (due_.empty()) return false;
  absl::AnyInvocable<void()> callback = std::move(due_.front());
  due_.pop_front();
  callback();
  return true;
}

}  // namespace weir
