// What waits for a time, or must be polled. A device's actor owns each of these.

#ifndef WEIR_RUNTIME_ACTOR_WAITING_H_
#define WEIR_RUNTIME_ACTOR_WAITING_H_

#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/functional/function_ref.h"
#include "runtime/actor/step.h"

namespace weir {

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

#endif  // WEIR_RUNTIME_ACTOR_WAITING_H_
