#include "runtime/actor/ready_queue.h"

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

}  // namespace weir
