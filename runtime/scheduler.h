// Takes steps from arrival to their verdicts.

#ifndef WEIR_RUNTIME_SCHEDULER_H_
#define WEIR_RUNTIME_SCHEDULER_H_

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "lineage/value_store.h"
#include "memory/residency.h"
#include "runtime/blocking_gate.h"
#include "runtime/blocking_pool.h"
#include "runtime/cache_keeper.h"
#include "runtime/compute_streams.h"
#include "runtime/ready_queue.h"
#include "runtime/step.h"

namespace weir {

// Owned by a device's actor. A step is
//   waiting   for its kernel to compile and its inputs to be launched,
//   ready     for a seat,
//   started   while its lease is granted,
//   parked    without a seat, and then ready again, if blocking tasks hold the memory it needs,
//   measuring and then ready again, if only the device can count its sparse output's entries,
//   launched  until its stream passes it, and
//   settling  until its inputs are settled. Only then are its outputs settled, or its reply sent.
// It may fail at any point before launch, and then settles at once.
class Scheduler {
 public:
  struct Parts {
    Device& device;
    Mailbox& mailbox;
    Timelines& timelines;
    Transfers& transfers;
    Tiers& tiers;
    Residency& residency;
    ValueStore& store;
    CacheKeeper& cache;
    BlockingGate& gate;
    Executor& disposal;  // Destroys what may be slow to destroy, or may run users' code.
    size_t budget;
    Clock::duration patience;  // How long a step stays parked if no earlier task ends.
  };

  Scheduler(const Parts& parts, ComputeStreams streams);

  void Admit(std::vector<StepPtr> steps);

  // Calls `callback` once `value` is settled.
  static void WhenSettled(Value& value, absl::AnyInvocable<void()> callback);

  // Does a bounded amount of work, and says whether there was any.
  bool Work();

  // From now on, steps fail instead of launching. The first reason stays.
  void Abort(const absl::Status& reason);

  // When Work() must be called even if nothing happens.
  std::optional<Clock::time_point> deadline() const { return next_give_up_; }

  bool idle() const { return live_steps_ == 0 && parts_.cache.idle(); }
  const absl::flat_hash_map<std::string, int64_t>& launches() const { return launches_; }

 private:
  void Advance(StepPtr step);
  Value::Stage StageAwaited(const Step& step, Value& input) const;
  bool IsLargeReply(const Step& step) const;
  bool StartNext();
  void Start(const StepPtr& step);
  bool Park(const StepPtr& step);
  void Unpark(uint64_t ended_order);

  bool MayRun(const StepPtr& step, const absl::Status& obstacle);

  void Launch(const StepPtr& step, Lease lease, const ComputeStreams::Seat& seat);
  void Measure(const StepPtr& step, Lease lease, const ComputeStreams::Seat& seat);
  void RunBlocking(const StepPtr& step, Lease lease);
  void Download(const StepPtr& step, Lease lease);

  void MarkLaunched(Step& step, bool is_doubtful);
  void Finish(const StepPtr& step, const absl::Status& outcome);
  void Settle(const StepPtr& step);
  void Conclude(Step& step);
  void Queue(std::vector<absl::AnyInvocable<void()>>& callbacks);

  const Parts parts_;
  ComputeStreams streams_;
  BlockingPool blocking_;
  ReadyQueue ready_;
  ReadyQueue ready_blocking_;
  std::vector<StepPtr> parked_;
  std::optional<Clock::time_point> next_give_up_;
  std::deque<absl::AnyInvocable<void()>> due_;  // Run from Work(), so that chains never recurse.

  absl::Status aborted_;
  uint64_t arrivals_ = 0;
  uint64_t requests_ = 0;
  int64_t live_steps_ = 0;
  absl::flat_hash_map<std::string, int64_t> launches_;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_SCHEDULER_H_
