// Takes steps from arrival to their verdicts.

#ifndef WEIR_RUNTIME_ACTOR_SCHEDULER_H_
#define WEIR_RUNTIME_ACTOR_SCHEDULER_H_

#include <array>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_set.h"
#include "lineage/value_store.h"
#include "memory/residency.h"
#include "runtime/actor/blocking_pool.h"
#include "runtime/actor/cache_keeper.h"
#include "runtime/actor/compute_streams.h"
#include "runtime/actor/gates.h"
#include "runtime/actor/meter.h"
#include "runtime/actor/ready_queue.h"
#include "runtime/actor/replay_lanes.h"
#include "runtime/actor/step.h"
#include "runtime/executable/blocking_gate.h"

namespace weir {

// What a caller hands to an actor.
struct Admission {
  JobPtr job;  // Null if all was found in the cache.
  std::vector<StepPtr> steps;
  Values hits;   // What it found in the cache.
  Values roots;  // What it is to hold.
  // Ended by the actor, once it has counted the steps among their inputs' readers.
  std::vector<Demand> demands;
};

// Owned by a device's actor. A step is
//   waiting   for its job's gate, its kernel or the cells that it fetches, and for its inputs,
//   ready     for a seat, a lane or a thread,
//   started   while its lease is granted,
//   parked    without a seat, and then ready again, if blocking tasks hold the memory it needs,
//   measuring and then ready again, if only the device can count its sparse output's entries,
//   launched  until its stream passes it, and
//   settling  until its inputs are settled. Only then are its outputs settled, or its reply sent.
// It may fail or be withdrawn at any point before launch, and then settles at once.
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
    Meter& meter;
    BlockingGate& gate;
    Executor& disposal;  // Destroys what may be slow to destroy, or may run users' code.
    size_t budget;
    Clock::duration patience;  // How long a step stays parked if no earlier task ends.
    bool may_capture;
  };

  Scheduler(const Parts& parts, ComputeStreams streams);

  void Admit(Admission admission);

  // Skips the unlaunched steps that only cancelled jobs need.
  void Withdraw(Job& cancelled);

  // For a fetch step, as Offer says. It is taken only if there is room without waiting: the other
  // device keeps a lease meanwhile, and two that waited for each other's leases would hang.
  void TakeOffer(const StepPtr& fetch, const View& cells, Promise<void> copied);
  // Gives a fetch step its cells on the host, unless it has taken an offer or has ended.
  void Deliver(const StepPtr& fetch, const Result<HostMatrix>& cells);

  // Calls `callback` once `value` is settled.
  static void WhenSettled(Value& value, absl::AnyInvocable<void()> callback);

  // Does a bounded amount of work, and says whether there was any.
  bool Work();

  // From now on, steps fail instead of launching. The first reason stays.
  void Abort(const absl::Status& reason);

  // When Work() must be called even if nothing happens.
  std::optional<Clock::time_point> deadline() const;

  bool idle() const { return live_steps_ == 0 && parts_.cache.idle(); }
  ReplayLanes& lanes() { return lanes_; }
  // While they may not, those that are staying are recalled.
  void LetLanesStay(bool may_stay) { lanes_may_stay_ = may_stay; }

 private:
  // Where a step runs.
  enum Venue : uint8_t { kStream, kLane, kThread, kVenues };
  struct Place {
    Venue venue;
    std::optional<ComputeStreams::Seat> seat;  // A large reply needs none.
    size_t lane = 0;
  };

  static Venue VenueOf(const Step& step);
  ReadyQueue& QueueOf(const Step& step) {
    return ready_[static_cast<int>(step.priority)][VenueOf(step)];
  }
  static StepPtr ProducerOf(Value& value) {
    return std::static_pointer_cast<Step>(value.progress().producer.lock());
  }

  void AwaitKernel(StepPtr step);
  void Advance(StepPtr step);
  Value::Stage StageAwaited(const Step& step, Value& input) const;
  bool IsLargeReply(const Step& step) const;
  ReadyQueue* FirstStartable(Priority priority);
  bool StartNext();
  void Start(const StepPtr& step);
  void Run(const StepPtr& step, const Place& place, Result<Lease> lease);
  void Vacate(const Place& place);
  bool Park(const StepPtr& step);
  void Unpark(uint64_t ended_order);
  bool MayRun(const StepPtr& step, const absl::Status& obstacle);

  void MarkLaunched(Step& step, bool is_doubtful);
  void Finish(const StepPtr& step, const absl::Status& outcome);
  void Settle(const StepPtr& step);
  void Conclude(Step& step);
  void Queue(std::vector<absl::AnyInvocable<void()>>& callbacks);

  // In scheduler_launch.cc.
  void Launch(const StepPtr& step, Lease lease, const ComputeStreams::Seat& seat);
  void NoteEnd(Step& step, const ComputeStreams::Seat& seat, const Event* start, const Event* end);
  void Measure(const StepPtr& step, Lease lease, const ComputeStreams::Seat& seat);
  void RunRoutine(const StepPtr& step, Lease lease, size_t lane);
  void RunBlocking(const StepPtr& step, Lease lease);
  void Download(const StepPtr& step, Lease lease);

  // In scheduler_crossings.cc.
  void MakeOffer(const StepPtr& step, Lease lease);
  bool OpenFetchStream();

  // In scheduler_controls.cc.
  void NoteReader(Value& value, Priority priority);
  bool TryWithdraw(Step& step);
  void WatchDeadline(const JobPtr& job);
  void ExpireJobs();

  const Parts parts_;
  ComputeStreams streams_;
  ReplayLanes lanes_;
  BlockingPool blocking_;
  Gates gates_;
  absl::flat_hash_set<StepPtr> fetches_;  // Those that wait for their cells.
  std::unique_ptr<Stream> fetch_stream_;  // Null until it is needed.
  int fetch_line_ = kNoStream;
  std::array<std::array<ReadyQueue, kVenues>, kPriorities> ready_;
  std::array<int, kPriorities> passed_over_ = {};
  std::vector<StepPtr> parked_;
  std::optional<Clock::time_point> next_give_up_;
  absl::btree_multimap<Clock::time_point, std::weak_ptr<Job>> deadlines_;
  size_t prune_deadlines_at_ = 0;
  std::deque<absl::AnyInvocable<void()>> due_;  // Run from Work(), so that chains never recurse.

  bool lanes_may_stay_ = true;
  absl::Status aborted_;
  uint64_t arrivals_ = 0;
  uint64_t requests_ = 0;
  int64_t live_steps_ = 0;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_ACTOR_SCHEDULER_H_
