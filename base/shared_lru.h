// A bounded map that every request reads.

#ifndef WEIR_BASE_SHARED_LRU_H_
#define WEIR_BASE_SHARED_LRU_H_

#include <mutex>
#include <optional>
#include <shared_mutex>
#include <utility>
#include <vector>

#include "base/lru.h"

namespace weir {

// Thread-safe, and readers do not wait for one another. No item is destroyed under its lock.
template <typename Key, typename Item>
class SharedLru {
 public:
  SharedLru(size_t most_items, size_t most_weight) : kept_(most_items, most_weight) {}

  std::optional<Item> Find(const Key& key) const {
    const std::shared_lock lock(mutex_);
    const Item* const found = kept_.Peek(key);
    return found != nullptr ? std::optional(*found) : std::nullopt;
  }

  // Gives the item that has the key now, which is an earlier one if there was any.
  Item Add(const Key& key, const Item& item, size_t weight) {
    std::vector<Item> dropped;
    const std::scoped_lock lock(mutex_);
    if (const Item* const found = kept_.Find(key)) return *found;
    dropped = kept_.Add(key, item, weight);
    return item;
  }

  void Erase(const Key& key) {
    std::optional<Item> erased;
    const std::scoped_lock lock(mutex_);
    if (Item* const found = kept_.Find(key)) erased = std::move(*found);
    kept_.Erase(key);
  }

 private:
  alignas(64) mutable std::shared_mutex mutex_;
  alignas(64) Lru<Key, Item> kept_;
};

}  // namespace weir

#endif  // WEIR_BASE_SHARED_LRU_H_
