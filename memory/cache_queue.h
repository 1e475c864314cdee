// The cached values of one tier, in the order in which they leave.

#ifndef WEIR_MEMORY_CACHE_QUEUE_H_
#define WEIR_MEMORY_CACHE_QUEUE_H_

#include <cstddef>
#include <cstdint>
#include <utility>

#include "memory/lazy_order.h"

namespace weir {

class Resident;

// What the owner of a cached value thinks of it.
struct Worth {
  double score = 0;            // The lowest leaves first.
  bool deserves_copy = false;  // It is better reloaded from the host than computed again.
};

// Each call takes logarithmic time.
class CacheQueue {
 public:
  struct Slot {
    double score;
    uint64_t tie;  // No two have the same.
    size_t bytes;

    auto operator<=>(const Slot&) const = default;
    template <typename Hash>
    friend Hash AbslHashValue(Hash hash, const Slot& slot) {
      return Hash::combine(std::move(hash), slot.tie);
    }
  };

  void Add(const Slot& slot, Resident* resident);
  void Remove(const Slot& slot);

  // These two give null if there is none.
  Resident* Lowest() { return size() == 0 ? nullptr : by_score_.Sorted().begin()->second; }
  // The lowest of exactly this size, or else of the nearest larger one that IsNearSize().
  Resident* LowestFor(size_t bytes);

  size_t size() const { return by_score_.size(); }
  size_t bytes() const { return bytes_; }

 private:
  LazyOrder<Slot, Resident*> by_score_;
  LazyOrder<std::pair<size_t, Slot>, Resident*> by_size_;
  size_t bytes_ = 0;
};

}  // namespace weir

#endif  // WEIR_MEMORY_CACHE_QUEUE_H_
