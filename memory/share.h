// One tenant's part of one device's memory.

#ifndef WEIR_MEMORY_SHARE_H_
#define WEIR_MEMORY_SHARE_H_

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "absl/container/flat_hash_set.h"
#include "memory/cache_queue.h"

namespace weir {

struct Share {
  const size_t most_held_bytes;  // Of held results and idle inputs together.
  const size_t most_cached_bytes;
  std::atomic<size_t> held_bytes = 0;  // Callers count these.

  // Only the device's actor touches the rest.
  absl::flat_hash_set<Resident*> members{};  // Those that have memory in any tier.
  CacheQueue cached{};                       // On the device or the host.
  CacheQueue inputs{};                       // On the device, and not pinned.
  int64_t live_steps = 0;
};

}  // namespace weir

#endif  // WEIR_MEMORY_SHARE_H_
