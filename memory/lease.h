// The right to use some blocks on the device.

#ifndef WEIR_MEMORY_LEASE_H_
#define WEIR_MEMORY_LEASE_H_

#include <memory>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "memory/block.h"
#include "memory/resident.h"

namespace weir {

class Residency;

using Residents = absl::InlinedVector<std::shared_ptr<Resident>, 4>;

struct LeaseRequest {
  Residents reads;   // Each written already, and named once.
  Residents writes;  // None written yet.
  // (from, to): `from` is among the reads, and has no other reader left. HandOver() gives its block
  // to `to`, which is then among the writes.
  std::vector<std::pair<std::shared_ptr<Resident>, std::shared_ptr<Resident>>> handovers;
  size_t scratch_bytes = 0;
  uint64_t request = 0;    // Counts the requests to the device from 1.
  int stream = kNoStream;  // Where the work will go, if that is known.
  // Users' code decides when it ends, so the queue does not wait for its bytes.
  bool is_open_ended = false;
  bool is_ending = false;  // Users' code has ended it, and only a stream is waited for.
  // It is soon over, and so may pass a request that is not, and is waiting for copies.
  bool is_short = false;
  int64_t allocations = 0;  // Counted while it is served.
};

// What it takes of the budget.
size_t TotalBytes(const LeaseRequest& request);

// Keeps its blocks on the device until it is destroyed. Used only on the device's actor.
//
// Work on a stream with a timeline calls MarkUsed() and may then release the lease at once: the
// ticket protects the blocks. Other work must have finished first.
class Lease {
 public:
  Lease(Lease&& other) noexcept;
  Lease& operator=(Lease&& other) noexcept;
  ~Lease();

  static void* DataOf(const Resident& leased) { return leased.block_->data; }
  void* scratch() const { return scratch_.data; }
  size_t scratch_bytes() const { return request_.scratch_bytes; }

  void HandOver();
  // Once the work has finished: takes the first write's block, as Tiers::GiveAway says.
  std::shared_ptr<void> GiveAway(CUstream_st* last_user) const;

  // For an open-ended lease.
  void NoteEnding();
  // Gives its blocks away, as Tiers::Surrender says.
  std::vector<std::shared_ptr<void>> Surrender();

  // The work that must end before the blocks are touched.
  Tickets EarlierUses() const;
  // What work on `stream` must wait for before it touches the blocks.
  Events Prerequisites(int stream) const;

  // The work, which waited for Prerequisites(), ends at `ticket`.
  void MarkUsed(Ticket ticket);

  // Work on `stream` has finished with the scratch block, and would like the same one next time.
  void ReserveScratch(int stream) { scratch_.MarkWritten({stream, 0}); }

  // How many of its blocks were not recycled.
  int64_t allocations() const { return request_.allocations; }

 private:
  friend class Residency;
  Lease(Residency& residency, LeaseRequest request, Block scratch);

  Residency* residency_;
  LeaseRequest request_;
  Block scratch_;
};

}  // namespace weir

#endif  // WEIR_MEMORY_LEASE_H_
