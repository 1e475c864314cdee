#include "runtime/actor/ready_queue.h"

#include <utility>

namespace weir {
namespace {

// How far to look, and how many steps may overtake one.
constexpr int kWindow = 64;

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

// A reply frees memory, so it goes before every computation.
uint64_t PlaceOf(const Step& step) {
  return step.order | (step.reply.has_value() ? 0 : uint64_t{1} << 63);
}

}  // namespace

void ReadyQueue::Push(StepPtr step) {
  const uint64_t place = PlaceOf(*step);
  steps_.emplace(place, std::move(step));
}

void ReadyQueue::Remove(const Step& step) { steps_.erase(PlaceOf(step)); }

StepPtr ReadyQueue::Pop(size_t available_bytes) {
  auto chosen = steps_.begin();
  if (overtakes_ < kWindow && BytesToLoad(*chosen->second) > available_bytes) {
    auto candidate = chosen;
    for (int looked = 0; looked < kWindow && ++candidate != steps_.end(); ++looked) {
      if (!MayOvertake(*candidate->second)) continue;
      chosen = candidate;
      break;
    }
  }
  overtakes_ = chosen == steps_.begin() ? 0 : overtakes_ + 1;
  return std::move(steps_.extract(chosen).mapped());
}

}  // namespace weir
