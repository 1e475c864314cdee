#include "memory/cache_queue.h"

#include <limits>
#include "memory/tuning.h"

namespace weir {

void CacheQueue::Add(const Slot& slot, Resident* resident) {
  by_score_.Add(slot, resident);
  by_size_.Add(std::pair(slot.bytes, slot), resident);
  bytes_ += slot.bytes;
}

void CacheQueue::Remove(const Slot& slot) {
  by_score_.Remove(slot);
  by_size_.Remove({slot.bytes, slot});
  bytes_ -= slot.bytes;
}

Resident* CacheQueue::LowestFor(size_t bytes) {
  const auto& sorted = by_size_.Sorted();
  const auto found = sorted.lower_bound({bytes, {-std::numeric_limits<double>::infinity()}});
  return found != sorted.end() && IsNearSize(found->first.first, bytes) ? found->second : nullptr;
}

}  // namespace weir
