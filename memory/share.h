// One tenant's part of one device's memory.

#ifndef WEIR_MEMORY_SHARE_H_
#define WEIR_MEMORY_SHARE_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "memory/cache_queue.h"

namespace weir {

struct Share {
  const size_t most_held_bytes;  // Of held results and idle inputs together.
  const size_t most_cached_bytes;
  std::atomic<size_t> held_bytes = 0;  // Any thread counts these.
  std::atomic<bool> is_closed = false;

  // Only the device's actor touches the rest.
  absl::flat_hash_set<Resident*> members{};  // Those that have memory in any tier.
  CacheQueue cached{};                       // On the device or the host.
  CacheQueue inputs{};                       // On the device, and not pinned.
  int64_t live_steps = 0;
  size_t working_bytes = 0;  // Of its intermediates, in any tier.
};

// For the device's actor: what one value counts for among a tenant's intermediates.
class WorkingBytes {
 public:
  void Set(std::shared_ptr<Share> share, size_t bytes) {
    if (share_ != nullptr) share_->working_bytes -= bytes_;
    share_ = std::move(share);
    bytes_ = bytes;
    if (share_ != nullptr) share_->working_bytes += bytes_;
  }
  void Clear() { Set(nullptr, 0); }
  size_t bytes_of(const Share& share) const { return share_.get() == &share ? bytes_ : 0; }

 private:
  std::shared_ptr<Share> share_;
  size_t bytes_ = 0;
};

// For the device's actor.
inline bool HasExcessInputs(const Share& share) {
  return share.inputs.size() > 0 && share.inputs.bytes() + share.held_bytes > share.most_held_bytes;
}

}  // namespace weir

#endif  // WEIR_MEMORY_SHARE_H_
