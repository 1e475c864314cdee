#include "runtime/actor/waiting.h"

#include <algorithm>
#include <utility>

#include "runtime/tuning.h"

namespace weir {

void CallerWaits::Add(std::vector<StepPtr> steps) {
  if (steps.empty()) return;
  waiting_.push_back(std::move(steps));
  next_poll_ = std::min(next_poll_, Clock::now() + NapAfter({}));
}

void CallerWaits::Poll(bool is_aborted,
                       absl::FunctionRef<void(const StepPtr&, const absl::Status&)> release) {
  if (waiting_.empty()) return;
  const Clock::time_point start = Clock::now();
  if (start < next_poll_ && !is_aborted) return;
  const Clock::duration nap = NapAfter(start - waiting_.back()[0]->job->arrival());
  waiting_.remove_if([&](std::vector<StepPtr>& steps) {
    Job& job = *steps[0]->job;
    if (job.work().is_withdrawn && std::ranges::all_of(steps, &Step::is_withdrawn)) return true;
    const absl::StatusOr<bool> passed = is_aborted ? true : job.caller_event()->Passed();
    if (passed.ok() && !*passed) return false;
    for (const StepPtr& step : steps) release(step, passed.status());
    return true;
  });
  const Clock::time_point end = Clock::now();
  next_poll_ = end + std::max(nap, kRestPerCallerPoll * (end - start));
}

bool ParkedSteps::Add(const StepPtr& step) {
  const Clock::time_point now = Clock::now();
  const Clock::time_point give_up_at = step->give_up_at.value_or(now + patience_);
  if (now >= give_up_at) return false;
  step->give_up_at = give_up_at;
  step->phase = Step::Phase::kWaiting;
  next_give_up_ = std::min(next_give_up_, give_up_at);
  steps_.push_back(step);
  return true;
}

// The wait starts over for steps that arrived after the one that ended. So a queue of tasks takes
// turns, and later arrivals cannot keep a step waiting for ever.
std::vector<StepPtr> ParkedSteps::TakeAll(uint64_t ended_order) {
  next_give_up_ = kNoWakeUp;
  for (const StepPtr& step : steps_) {
    if (step->order > ended_order) step->give_up_at.reset();
  }
  return std::exchange(steps_, {});
}

void Deadlines::Add(const JobPtr& job) {
  if (jobs_.size() >= prune_at_) {
    absl::erase_if(jobs_, [](const auto& entry) { return entry.second.expired(); });
    prune_at_ = 2 * jobs_.size() + 64;
  }
  jobs_.emplace(*job->deadline(), job);
}

void Deadlines::Expire(absl::FunctionRef<void(Job&)> expire) {
  if (jobs_.empty()) return;
  for (const Clock::time_point now = Clock::now(); next() <= now;) {
    if (const JobPtr job = jobs_.extract(jobs_.begin()).mapped().lock()) expire(*job);
  }
}

}  // namespace weir
