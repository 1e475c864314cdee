// Where steps and jobs wait. A device's actor owns each of these.

#ifndef WEIR_RUNTIME_ACTOR_STEP_QUEUES_H_
#define WEIR_RUNTIME_ACTOR_STEP_QUEUES_H_

#include <array>
#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/container/node_hash_map.h"
#include "absl/functional/function_ref.h"
#include "runtime/actor/step.h"
#include "runtime/tuning.h"

namespace weir {

// Steps start in order of arrival. But if the first would have to evict to load its inputs, a step
// close behind it that needs no upload goes before it, while its own inputs are still there.
class ReadyQueue {
 public:
  bool empty() const { return steps_.empty(); }

  void Push(StepPtr step);
  void Remove(const Step& step);

  // `available_bytes` can be had without evicting anything that is wanted.
  StepPtr Pop(size_t available_bytes);

 private:
  absl::btree_map<uint64_t, StepPtr> steps_;
  int overtakes_ = 0;  // Since the first step last started.
};

// From 0, for a short request that takes about `seconds` on the device, up to kSizeClasses - 1.
int SizeClassOf(double seconds);

// Shares the device's time equally among accounts, and each account's among the size classes of its
// requests. The next step is from whichever has had the least. Being idle earns nothing.
class FairQueue {
 public:
  bool empty() const { return turns_.empty(); }
  void Push(StepPtr step);
  void Remove(const Step& step);
  StepPtr Pop(size_t available_bytes);

 private:
  struct SizeClass {
    ReadyQueue steps;
    double served = 0;
  };
  struct Client {
    std::array<SizeClass, kSizeClasses> classes;
    size_t steps = 0;
    double served = 0;
    double clock = 0;  // What the class that went last had had by then.
  };

  absl::node_hash_map<const Account*, Client> clients_;
  absl::btree_set<std::pair<double, Client*>> turns_;  // Of those with steps.
  double clock_ = 0;
  size_t prune_at_ = 0;
};

// A queue for each priority and runner, and for each priority's short steps. The highest priority
// goes first, but one that has been passed over a few times gets a turn. Its queues take turns.
class ReadySteps {
 public:
  using HasRunner = absl::FunctionRef<bool(Runner, Priority, bool is_short)>;

  // Decides whether the step is short.
  void Push(StepPtr step);
  void Remove(const Step& step) { QueueOf(step).Remove(step); }
  // Null if none has a runner.
  StepPtr Pop(size_t available_bytes, HasRunner has_runner);

 private:
  static constexpr std::pair<Runner, bool> kKinds[] = {{Runner::kStream, false},
                                                       {Runner::kStream, true},
                                                       {Runner::kLane, false},
                                                       {Runner::kLane, true},
                                                       {Runner::kThread, false}};

  struct Level {
    std::array<FairQueue, std::size(kKinds)> queues;
    size_t next = 0;
    int passed_over = 0;
  };

  FairQueue& QueueOf(const Step& step);
  std::optional<size_t> NextStartable(Priority priority, HasRunner has_runner);

  std::array<Level, kPriorities> levels_;
};

// What next() gives if there is nothing to look at again.
inline constexpr Clock::time_point kNoWakeUp = Clock::time_point::max();

// Waits for callers' streams. They are polled, and so hold no thread or stream.
class CallerWaits {
 public:
  struct Wait {
    ForeignEventPtr event;
    absl::AnyInvocable<void(const absl::Status&)> then;  // Once that has passed or failed.
    absl::AnyInvocable<bool()> is_moot;  // If it is set and says so, `then` comes at once.
  };

  void Add(Wait wait);
  // Says whether any wait ended.
  bool Poll();
  Clock::time_point next() const { return waiting_.empty() ? kNoWakeUp : next_poll_; }

 private:
  std::deque<Wait> waiting_;  // In the order in which they are to be asked.
  Clock::time_point last_added_, rest_until_, next_poll_;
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
