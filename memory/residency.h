// Decides what is on the device: grants leases, and evicts to make room for them.

#ifndef WEIR_MEMORY_RESIDENCY_H_
#define WEIR_MEMORY_RESIDENCY_H_

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_set.h"
#include "memory/block_pool.h"
#include "memory/lease.h"
#include "memory/transfers.h"
#include "weir/future.h"

namespace weir {

struct MemoryLimits {
  size_t host_bytes = 0;
  size_t cached_bytes = 0;
  size_t cached_values = 0;
};

struct MemoryCounts {
  int64_t evictions = 0;
  size_t uploaded_bytes = 0;
  size_t spilled_bytes = 0;
  size_t host_bytes = 0;  // Now, as are the next two.
  size_t cached_bytes = 0;
  size_t cached_values = 0;
};

// Owned by a device's actor.
//
// Requests reserve their memory one at a time, in order, and hold none until they are at the head
// of the queue. Every lease that is not open-ended ends by itself. So the head is served if it fits
// the budget and the host cache can take what must leave; otherwise it fails. It never hangs.
class Residency {
 public:
  Residency(Timelines& timelines, BlockPool& pool, Transfers& transfers,
            const MemoryLimits& limits);
  // Requires idle(), and no lease.
  ~Residency();

  // Grants all of the request or none. The future completes on the actor, once every read's upload
  // is enqueued. Unavailable means that it might succeed once an open-ended lease has ended.
  Future<Lease> Acquire(LeaseRequest request);

  // Serves the queue as far as it can. Says whether any request left it.
  bool Pump();

  // Whether a new request would have to queue behind one that lacks memory.
  bool is_backed_up() const { return !queue_.empty(); }
  bool idle() const { return queue_.empty() && copies_ == 0; }

  // Nobody needs the value now, but it may be wanted again: it is the first to go.
  void MarkCached(Resident& resident);
  // Nobody can want the value again.
  void Discard(Resident& resident);

  // Drops cached values, oldest first, until both limits hold.
  void TrimCached(size_t bytes, size_t values);

  // Fails the requests that have no memory yet.
  void FailWaiting(const absl::Status& status);

  const MemoryCounts& counts() const { return counts_; }

 private:
  friend class Lease;

  struct Waiter {
    LeaseRequest request;
    Promise<Lease> promise;
    bool has_pins = false;
    std::vector<Block> taken;  // For the first few of Missing().
    absl::Status obstacle;     // Why the last attempt to find memory for it failed.
    int failed_spills = 0;
  };
  enum class Outcome : uint8_t { kReserved, kWait, kStuck };

  Outcome Reserve(Waiter& waiter);
  static absl::InlinedVector<size_t, 6> Missing(const LeaseRequest& request);
  Outcome MakeRoom(size_t bytes, Waiter& waiter);
  void Grant(Waiter waiter);
  void Unreserve(Waiter& waiter);
  void Refuse(Waiter waiter);
  void Release(const LeaseRequest& request, Block scratch);

  void Load(Resident& resident);
  void Spill(Resident& resident);
  void DropCached(Resident& resident);
  void DropBlock(Resident& resident);
  void DropHostCopy(Resident& resident);

  void Pin(Resident& resident);
  void Unpin(Resident& resident);
  void List(Resident& resident);
  void Unlist(Resident& resident);
  void SetCached(Resident& resident, bool is_cached);

  Timelines& timelines_;
  BlockPool& pool_;
  Transfers& transfers_;
  const MemoryLimits limits_;
  const int upload_line_;

  absl::flat_hash_set<std::shared_ptr<Resident>> stored_;  // All that have memory in any tier.
  absl::btree_map<Resident::Rank, Resident*> victims_;
  uint64_t uses_ = 0;

  std::deque<Waiter> queue_;
  int closed_leases_ = 0;
  int open_leases_ = 0;
  int copies_ = 0;
  size_t spilling_bytes_ = 0;
  MemoryCounts counts_;
};

}  // namespace weir

#endif  // WEIR_MEMORY_RESIDENCY_H_
