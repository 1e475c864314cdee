// The steps that could start now, and which of them does.

#ifndef WEIR_RUNTIME_ACTOR_READY_QUEUE_H_
#define WEIR_RUNTIME_ACTOR_READY_QUEUE_H_

#include <array>
#include <cstdint>

#include "absl/container/btree_map.h"
#include "absl/functional/function_ref.h"
#include "runtime/actor/step.h"

namespace weir {

// Steps start in order of arrival. But if the first would have to evict to load its inputs, a step
// close behind it that needs no upload goes before it, while its own inputs are still there.
class ReadyQueue {
 public:
  bool empty() const { return steps_.empty(); }
  uint64_t first_order() const { return steps_.begin()->first; }

  void Push(StepPtr step);
  void Remove(const Step& step);

  // `available_bytes` can be had without evicting anything that is wanted.
  StepPtr Pop(size_t available_bytes);

 private:
  absl::btree_map<uint64_t, StepPtr> steps_;
  int overtakes_ = 0;  // Since the first step last started.
};

// A queue for each priority and runner. The highest priority goes first, but one that has been
// passed over a few times gets a turn.
class ReadySteps {
 public:
  using HasRunner = absl::FunctionRef<bool(Runner, Priority)>;

  void Push(StepPtr step);
  void Remove(const Step& step) { QueueOf(step.priority, step.runner).Remove(step); }
  // Null if none has a runner.
  StepPtr Pop(size_t available_bytes, HasRunner has_runner);

 private:
  ReadyQueue& QueueOf(Priority priority, Runner runner) {
    return queues_[static_cast<int>(priority)][static_cast<int>(runner)];
  }
  ReadyQueue* FirstStartable(Priority priority, HasRunner has_runner);

  std::array<std::array<ReadyQueue, std::size(kRunners)>, kPriorities> queues_;
  std::array<int, kPriorities> passed_over_ = {};
};

}  // namespace weir

#endif  // WEIR_RUNTIME_ACTOR_READY_QUEUE_H_
