#include "memory/shelf.h"

#include <limits>

namespace weir {

void Shelf::Add(const Slot& slot, Resident* resident) {
  by_score_.emplace(slot, resident);
  by_size_.emplace(std::pair(slot.bytes, slot), resident);
  bytes_ += slot.bytes;
}

void Shelf::Remove(const Slot& slot) {
  by_score_.erase(slot);
  by_size_.erase({slot.bytes, slot});
  bytes_ -= slot.bytes;
}

Resident* Shelf::LowestFor(size_t bytes) const {
  const auto found = by_size_.lower_bound({bytes, {-std::numeric_limits<double>::infinity()}});
  return found != by_size_.end() && IsNearSize(found->first.first, bytes) ? found->second : nullptr;
}

}  // namespace weir
