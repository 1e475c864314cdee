// Grants leases, having room made for them.

#ifndef WEIR_MEMORY_RESIDENCY_H_
#define WEIR_MEMORY_RESIDENCY_H_

#include <atomic>
#include <deque>
#include <optional>
#include <vector>

#include "memory/block_pool.h"
#include "memory/lease.h"
#include "memory/revision.h"
#include "memory/tiers.h"
#include "weir/future.h"

namespace weir {

// Owned by a device's actor.
//
// Requests reserve their memory one at a time, in order, and hold none until they are at the head
// of the queue. Short ones may pass a head that is waiting for copies, but take little from it.
// Every lease that is not open-ended ends by itself. So the head is served if it fits
// the budget and the lower tiers can take what must leave; otherwise it fails. It never hangs.
//
// Before it reserves anything, the head has a Revision for each version that it reads and that is
// not its history's holder.
class Residency {
 public:
  // It keeps `open_bytes` at what the open-ended leases take.
  Residency(Timelines& timelines, BlockPool& pool, Tiers& tiers, RowSwapper& swapper,
            std::atomic<size_t>& open_bytes)
      : timelines_(timelines),
        pool_(pool),
        tiers_(tiers),
        swapper_(swapper),
        open_bytes_(open_bytes) {}

  // Grants all of the request or none. The future completes on the actor, once every read's upload
  // is enqueued. Unavailable means that it might succeed once an open-ended lease has ended.
  Future<Lease> Acquire(LeaseRequest request);

  // For a request without reads. Nothing, unless it can be granted without waiting.
  std::optional<Lease> TryAcquire(LeaseRequest request);

  // Serves the queue as far as it can. Says whether any request left it.
  bool Pump();

  // Whether a new request would have to queue behind one that lacks memory.
  bool is_backed_up() const { return !queue_.empty(); }
  // Whether, even so, a short one that needs no eviction would be served at once.
  bool may_be_passed() const;
  // Whether some lease that users' code has ended is still waiting for its stream.
  bool has_ending_leases() const { return ending_leases_ > 0; }
  bool idle() const { return queue_.empty() && !tiers_.is_copying(); }

  // Fails the requests that have no memory yet.
  void FailWaiting(const absl::Status& status);

 private:
  friend class Lease;

  struct Waiter {
    LeaseRequest request;
    Promise<Lease> promise;
    bool has_pins = false;
    // Once padding has kept it from fitting: how many of its reads have none left.
    std::optional<size_t> unpadded;
    bool has_tried_evicting = false;
    std::vector<Block> taken;  // For the first few of Missing().
    size_t passed_bytes = 0;   // Written by the requests that have passed it.
    bool is_passing = false;
    absl::Status refusal;  // The last that the device gave it.
    std::unique_ptr<Revision> revision;
    absl::Status revised;                           // How the last one ended.
    std::optional<Clock::time_point> copies_after;  // Set once it has waited for an ended lease.
  };
  enum class Outcome : uint8_t { kReserved, kWait, kStuck, kPreceded };

  Outcome Revise(Waiter& waiter);
  Outcome Serve(Waiter& waiter);
  Outcome Reserve(Waiter& waiter);
  static absl::InlinedVector<size_t, 6> Missing(const LeaseRequest& request);
  Outcome MakeRoom(size_t bytes, Waiter& waiter);
  void Grant(Waiter waiter);
  void Unreserve(Waiter& waiter);
  void Refuse(Waiter waiter);
  void CountOpen(const LeaseRequest& request, int change);
  void Release(const LeaseRequest& request, Block scratch);

  Timelines& timelines_;
  BlockPool& pool_;
  Tiers& tiers_;
  RowSwapper& swapper_;
  std::atomic<size_t>& open_bytes_;
  std::deque<Waiter> queue_;
  int closed_leases_ = 0;
  int open_leases_ = 0;
  int ending_leases_ = 0;  // Of those.
};

}  // namespace weir

#endif  // WEIR_MEMORY_RESIDENCY_H_
