// The thread that owns a device.

#ifndef WEIR_RUNTIME_ACTOR_DEVICE_ACTOR_H_
#define WEIR_RUNTIME_ACTOR_DEVICE_ACTOR_H_

#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "async/mailbox.h"
#include "device/device.h"
#include "lineage/value_store.h"
#include "memory/row_set.h"
#include "memory/tiers.h"
#include "runtime/actor/blocking_gate.h"
#include "runtime/actor/cache_keeper.h"
#include "runtime/actor/copy_steps.h"
#include "runtime/actor/scheduler.h"
#include "weir/cache.h"
#include "weir/stats.h"

namespace weir {

absl::Status ShutDownError();
// An error in a child that was forked while a runtime existed.
absl::Status CheckNotInherited();

// Nothing, while an action has to wait for a copy or a stream.
using ActionResult = std::optional<absl::Status>;

// How cells reach a fetch step that has been admitted. Any thread may call these, at any time.
struct Receiver {
  Offer offer;
  std::function<void(Result<HostMatrix>)> deliver;
};

// Its methods are thread-safe, and only post messages. The thread never waits for the device, a
// compiler or a user: it polls while work is in flight, and otherwise sleeps.
class DeviceActor {
 public:
  struct Options {
    int index = 0;
    size_t budget = 0;
    size_t host_budget = 0;
    DiskOptions disk;
    EvictionPolicy eviction = EvictionPolicy::kNextUse;
    size_t cache_budget = 0;
    CachePolicy cache_policy = CachePolicy::kBenefit;
    int compute_streams = 0;
    Clock::duration memory_wait{};
    bool may_capture = false;
    std::shared_ptr<Executor> executor;
    std::shared_ptr<Executor> disposal;  // For memory that is slow to free.
  };

  static absl::StatusOr<std::unique_ptr<DeviceActor>> Create(std::unique_ptr<Device> device,
                                                             const Options& options);
  ~DeviceActor();

  // The inputs of each step must be outputs of these or of earlier steps, or settled. Not after
  // Stop() has been called, unless it has no job.
  void Admit(Admission admission);
  // The same for a step that only sends a value. It may come after Stop(), and then fails.
  void AdmitReply(Admission admission);
  Receiver ReceiverFor(const std::shared_ptr<FetchStep>& fetch) const;
  // For a job that is to be admitted here. It may be called after the actor is gone.
  Job::Withdraw Withdrawer() const;

  // As History::Extend(), and before whatever is admitted next.
  void Extend(Claim before, Claim after, RowSet rows);

  // `promise` gets the value's status once it is settled.
  void WhenSettled(const Claim& claim, Promise<void> promise);

  // Completes once no step is left, except leases that only read.
  Future<void> WhenIdle();
  // Frees a tenant's memory, once its steps have ended.
  Future<void> Purge(std::shared_ptr<Share> share, absl::Status reason);
  Future<void> OpenLanes();

  void StartTrace(size_t most_events);
  Future<Trace> StopTrace();

  // The first error that ruined the device's context. It is set before any request fails with it.
  absl::Status health() const;
  bool is_lost() const { return is_lost_; }

  Future<void> TrimCache(double fraction);
  Future<std::vector<CacheEntry>> ListCache();
  // Gives the blocks that have been freed so far back to the driver.
  Future<void> TrimPool();

  // Calls `action` on the actor, again after each turn of its loop, until it gives a status.
  // It is not called while a lane is keeping a lease, or a request is half admitted.
  Future<void> RunAction(absl::AnyInvocable<ActionResult(Tiers&, BlockPool&)> action);
  // For such an action: whether more may soon be evictable, without any user's doing.
  bool is_freeing() const;

  // What `read()` gives, as such an action.
  template <typename Read>
  auto Query(Read read) {
    const auto answer = std::make_shared<decltype(read())>();
    return RunAction([answer, read = std::move(read)](Tiers&, BlockPool&) {
             *answer = read();
             return absl::OkStatus();
           })
        .Then([answer] { return std::move(*answer); });
  }

  // Waits for a fresh count, unless the caller may not wait; it then gives the previous one.
  RuntimeStats Stats();

  // Cancels what is not launched.
  void BeginStop();
  // The same, and then waits for the rest, and frees the device's memory.
  void Stop();

  Device& device() const { return *device_; }
  // For a lease, which may outlive the actor.
  const std::shared_ptr<Device>& shared_device() const { return device_; }
  // What it and the tiers below can hold together.
  size_t capacity() const {
    constexpr size_t kMost = size_t{1} << 60;
    return options_.budget + std::min(options_.host_budget, kMost) +
           std::min(options_.disk.budget, kMost);
  }
  size_t budget() const { return options_.budget; }
  // What users' leases and blocking tasks take of it.
  size_t leased_bytes() const { return leased_bytes_; }
  ValueStore& store() const { return *store_; }

 private:
  struct State;

  DeviceActor(std::unique_ptr<Device> device, Options options);
  absl::Status Open();

  // Runs `work` on the actor or, if that has stopped, fails `promise`.
  void Ask(Promise<void> promise, absl::AnyInvocable<void(Promise<void>)> work);

  void Run();
  bool TryHandingOver(Admission& admission);
  bool RunActions();
  void Rest(Clock::time_point last_progress);
  void Tidy();
  void PublishStats();

  const Options options_;
  const std::shared_ptr<Mailbox> mailbox_;  // Claims that outlive the actor still post to it.
  const std::shared_ptr<Device> device_;
  const bool must_poll_;
  const std::shared_ptr<ValueStore> store_;
  BlockingGate gate_;
  ReplayLanes* lanes_ = nullptr;  // Those in `state_`. Callers hand them routines.
  std::atomic<bool> is_tracing_ = false;
  std::atomic<bool> is_lost_ = false;
  std::atomic<size_t> leased_bytes_ = 0;
  std::unique_ptr<State> state_;  // Only the thread touches it, once that has started.

  mutable std::mutex reports_mutex_;
  RuntimeStats stats_;  // Under that mutex, as is the next.
  absl::Status health_;
  std::once_flag stopped_;
  std::thread thread_;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_ACTOR_DEVICE_ACTOR_H_
