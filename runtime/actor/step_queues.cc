#include "runtime/actor/step_queues.h"

#include <algorithm>
#include <utility>

#include "runtime/tuning.h"

namespace weir {
namespace {

size_t BytesToLoad(const Step& step) {
  size_t bytes = 0;
  for (const StepInput& input : step.inputs)
    bytes += input.value->on_device() ? 0 : input.value->bytes();
  return bytes;
}

// Running early must not leave more waiting on the device than it reads.
bool MayOvertake(const Step& step) {
  size_t read = 0;
  size_t written = 0;
  for (const StepInput& input : step.inputs) read += input.shape.bytes();
  for (const StepOutput& output : step.outputs) written += output.shape.bytes();
  return BytesToLoad(step) == 0 && written <= read / 2;
}

uint64_t PlaceOf(const Step& step) {
  return step.order | (step.frees_memory() ? 0 : uint64_t{1} << 63);
}

}  // namespace

void ReadyQueue::Push(StepPtr step) {
  const uint64_t place = PlaceOf(*step);
  steps_.emplace(place, std::move(step));
}

void ReadyQueue::Remove(const Step& step) { steps_.erase(PlaceOf(step)); }

StepPtr ReadyQueue::Pop(size_t available_bytes) {
  auto chosen = steps_.begin();
  if (overtakes_ < kOvertakingWindow && BytesToLoad(*chosen->second) > available_bytes) {
    auto candidate = chosen;
    for (int looked = 0; looked < kOvertakingWindow && ++candidate != steps_.end(); ++looked) {
      if (!MayOvertake(*candidate->second)) continue;
      chosen = candidate;
      break;
    }
  }
  overtakes_ = chosen == steps_.begin() ? 0 : overtakes_ + 1;
  return std::move(steps_.extract(chosen).mapped());
}

void ReadySteps::Push(StepPtr step) {
  ReadyQueue& queue = QueueOf(step->priority, step->runner);
  queue.Push(std::move(step));
}

ReadyQueue* ReadySteps::FirstStartable(Priority priority, HasRunner has_runner) {
  ReadyQueue* first = nullptr;
  for (Runner runner : kRunners) {
    ReadyQueue& queue = QueueOf(priority, runner);
    if (queue.empty() || (first != nullptr && first->first_order() < queue.first_order())) continue;
    if (has_runner(runner, priority)) first = &queue;
  }
  return first;
}

StepPtr ReadySteps::Pop(size_t available_bytes, HasRunner has_runner) {
  ReadyQueue* chosen = nullptr;
  int chosen_level = 0;
  for (int level = kPriorities - 1; level >= 0; --level) {
    ReadyQueue* const queue = FirstStartable(static_cast<Priority>(level), has_runner);
    if (queue == nullptr || (chosen != nullptr && ++passed_over_[level] <= kMostPassedOver))
      continue;
    chosen = queue;
    chosen_level = level;
  }
  if (chosen == nullptr) return nullptr;
  passed_over_[chosen_level] = 0;
  return chosen->Pop(available_bytes);
}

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
