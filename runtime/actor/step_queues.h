// Where steps and jobs wait. A device's actor owns each of these.

#ifndef WEIR_RUNTIME_ACTOR_STEP_QUEUES_H_
#define WEIR_RUNTIME_ACTOR_STEP_QUEUES_H_

#include <array>
#include <cstdint>
#include <list>
#include <memory>
#include <vector>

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

// What next() gives if there is nothing to look at again.
inline constexpr Clock::time_point kNoWakeUp = Clock::time_point::max();

// Requests that wait for their callers' streams. They are polled, and so hold no thread or stream.
class CallerWaits {
 public:
  // The steps of one job, which has a caller's event.
  void Add(std::vector<StepPtr> steps);
  // Calls `release` for each step whose event has passed or failed. If `is_aborted`, for all.
  void Poll(bool is_aborted, absl::FunctionRef<void(const StepPtr&, const absl::Status&)> release);
  Clock::time_point next() const { return waiting_.empty() ? kNoWakeUp : next_poll_; }

 private:
  std::list<std::vector<StepPtr>> waiting_;  // Oldest first.
  Clock::time_point next_poll_;
};

// Steps whose memory is held by blocking tasks. Each waits for one of those to end, and gives up if
// no earlier one has for as long as its `patience`.
class ParkedSteps {
 public:
  explicit ParkedSteps(Clock::duration patience) : patience_(patience) {}

  // False if the step has waited long enough.
  bool Add(const StepPtr& step);
  // All of them, to try again, now that the step with this order has ended.
  std::vector<StepPtr> TakeAll(uint64_t ended_order);
  Clock::time_point next() const { return next_give_up_; }

 private:
  const Clock::duration patience_;
  std::vector<StepPtr> steps_;
  Clock::time_point next_give_up_ = kNoWakeUp;
};

// It keeps no job alive.
class Deadlines {
 public:
  void Add(const JobPtr& job);
  void Expire(absl::FunctionRef<void(Job&)> expire);
  Clock::time_point next() const { return jobs_.empty() ? kNoWakeUp : jobs_.begin()->first; }

 private:
  absl::btree_multimap<Clock::time_point, std::weak_ptr<Job>> jobs_;
  size_t prune_at_ = 0;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_ACTOR_STEP_QUEUES_H_
