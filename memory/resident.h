// Where one value's bytes are.

#ifndef WEIR_MEMORY_RESIDENT_H_
#define WEIR_MEMORY_RESIDENT_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "async/spin.h"
#include "memory/block.h"
#include "memory/cache_queue.h"
#include "memory/pinned.h"
#include "memory/queued_steps.h"
#include "memory/share.h"
#include "memory/spill_file.h"
#include "memory/victims.h"

namespace weir {

class History;

// A value's copy in the host cache or on disk, while it is being read there.
struct LentCopy {
  std::optional<Pieces> on_host;
  std::optional<DiskCopy> on_disk;
  size_t bytes = 0;

  // These are for Tiers.
  int borrowers = 0;
  std::optional<Ticket> last_upload;  // Set once the value has dropped it.
};

// Any thread may create one, by shared_ptr. After that only its device's actor touches it.
//
// Once written, it has a block or a clean copy or both, until it is discarded. A version of a
// table has them only while it is its History's holder.
class Resident : public std::enable_shared_from_this<Resident> {
 public:
  // `source`, if given, is an unchanging copy in host memory.
  explicit Resident(size_t bytes, std::shared_ptr<const void> source = nullptr)
      : source_(std::move(source)), usage_{.bytes = bytes} {}
  virtual ~Resident() = default;

  size_t bytes() const { return usage_.bytes; }
  bool has_source() const { return source_ != nullptr; }
  const std::shared_ptr<const void>& source() const { return source_; }  // For any thread.
  bool has_pinned_source() const { return IsPinned(source_); }
  bool on_host() const { return !is_discarded_ && (has_source() || host_copy_.has_value()); }
  bool on_disk() const { return disk_copy_.has_value(); }
  bool is_pinned() const { return pins_ > 0; }
  bool on_device() const { return block_.has_value(); }
  // The same for any thread, and so only a hint.
  bool seems_on_device() const { return seems_on_device_.load(std::memory_order_relaxed); }
  // For any thread: whether a user's lease or task keeps it on the device for as long as it likes.
  bool seems_leased() const { return open_leases_.load(std::memory_order_relaxed) > 0; }
  Ticket last_upload() const { return last_upload_; }
  // The work that put it in its block.
  Ticket written() const { return block_.has_value() ? block_->write : Ticket{}; }

  // Gives it outside memory for a block, before any other thread knows of it.
  void Adopt(std::shared_ptr<void> memory) {
    adopted_ = std::move(memory);
    is_adopted_ = true;
  }
  // Counts it against a tenant's quotas, before any other thread knows of it.
  void Join(std::shared_ptr<Share> share) {
    if (!has_source()) owner_.store(share.get(), std::memory_order_relaxed);
    share_ = std::move(share);
  }
  // For any thread: the share whose closing may fail it.
  const Share* owner() const { return owner_.load(std::memory_order_relaxed); }
  // Before any other thread knows of it: it is to be a version in a History.
  void MarkInHistory() { is_in_history_ = true; }
  bool is_in_history() const { return is_in_history_; }  // For any thread.
  // The one whose memory a lease on it would start from. Mostly itself.
  Resident& holder();

  bool has_copy() const { return host_copy_.has_value() || disk_copy_.has_value(); }
  bool is_adopted() const { return is_adopted_; }
  // What it takes of the budget while on the device.
  size_t budget_bytes() const { return is_adopted_ ? 0 : BlockBytes(bytes()); }

 protected:
  // Only before it has memory in any tier.
  void Resize(size_t bytes) { usage_.bytes = bytes; }

  // Asks the owner of a cached value to forget it. False if someone has claimed it meanwhile.
  virtual bool TryForget() { return false; }

 private:
  friend class History;
  friend class Lease;
  friend class Residency;
  friend class Revision;
  friend class Tiers;

  struct Listing {
    Rank rank;
    bool is_dirty;
  };

  bool is_cached() const { return worth_.has_value(); }
  bool is_clean() const { return has_source() || has_copy(); }
  // Whether it would have to be copied out to leave.
  bool is_dirty() const { return !is_clean(); }
  // Whether its block was recycled from a larger value.
  bool is_padded() const { return on_device() && block_->bytes > budget_bytes(); }

  const std::shared_ptr<const void> source_;
  std::shared_ptr<void> adopted_;
  bool is_adopted_ = false;
  bool is_in_history_ = false;
  bool is_spilling_ = false;
  std::atomic<bool> seems_on_device_ = false;
  std::atomic<int> open_leases_ = 0;
  int ending_leases_ = 0;  // Of those.

  std::optional<Block> block_;
  std::optional<Pieces> host_copy_;
  std::optional<DiskCopy> disk_copy_;
  std::shared_ptr<LentCopy> loan_;    // Null unless its copy has borrowers.
  std::shared_ptr<History> history_;  // Of a version or a holder.
  uint64_t version_ = 0;              // Its number there. 0 if it is none.
  Ticket last_upload_;
  int64_t uploads_ = 0;
  int pins_ = 0;               // Leases and copies under way. A pinned block stays where it is.
  bool is_discarded_ = false;  // Its memory goes when the last pin does.
  bool is_revoked_ = false;    // It is discarded once no queued step reads it.
  bool is_loading_ = false;    // The block's upload is not yet enqueued.
  std::vector<absl::AnyInvocable<void(const absl::Status&)>> on_loaded_;

  Usage usage_;
  QueuedSteps queued_steps_;
  std::optional<Listing> listing_;  // Set while it is a candidate victim.
  std::optional<Worth> worth_;      // Set while it is cached: as far as the actor knows, unclaimed.
  CacheQueue* cache_queue_ = nullptr;  // Set, with `slot_`, while it is cached and not pinned.
  CacheQueue::Slot slot_ = {};
  std::shared_ptr<Share> share_;
  std::atomic<const Share*> owner_ = nullptr;
  CacheQueue* share_queue_ = nullptr;  // Set, with `slot_`, while it is on one of the share's.
  Clock::time_point copy_start_;       // Set while tracing.
};

}  // namespace weir

#endif  // WEIR_MEMORY_RESIDENT_H_
