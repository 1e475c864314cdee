#include "runtime/actor/gates.h"

#include <algorithm>
#include <utility>

namespace weir {

void Gates::Add(std::vector<StepPtr> steps) {
  if (steps.empty()) return;
  waiting_.push_back(std::move(steps));
  next_poll_ = std::min(next_poll_, Clock::now() + NapAfter({}));
}

void Gates::Poll(bool is_aborted,
                 absl::FunctionRef<void(const StepPtr&, const absl::Status&)> release) {
  if (waiting_.empty()) return;
  const Clock::time_point start = Clock::now();
  if (start < next_poll_ && !is_aborted) return;
  const Clock::duration nap = NapAfter(start - waiting_.back()[0]->job->arrival());
  waiting_.remove_if([&](std::vector<StepPtr>& steps) {
    Job& job = *steps[0]->job;
    if (job.work().is_withdrawn && std::ranges::all_of(steps, &Step::is_withdrawn)) return true;
    const absl::StatusOr<bool> passed = is_aborted ? true : job.work().gate->Passed();
    if (passed.ok() && !*passed) return false;
    for (const StepPtr& step : steps) release(step, passed.status());
    return true;
  });
  // However many there are, polling takes a small part of the actor's time.
  const Clock::time_point end = Clock::now();
  next_poll_ = end + std::max(nap, 8 * (end - start));
}

}  // namespace weir
