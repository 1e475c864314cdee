// A bounded map that forgets what was used least recently.

#ifndef WEIR_BASE_LRU_H_
#define WEIR_BASE_LRU_H_

#include <atomic>
#include <cstddef>
#include <iterator>
#include <list>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"

namespace weir {

// Not thread-safe, apart from Peek().
template <typename Key, typename Item>
class Lru {
 public:
  Lru(size_t most_items, size_t most_weight) : most_items_(most_items), most_weight_(most_weight) {}

  // Null if it is not there. Valid until the next Add().
  Item* Find(const Key& key) {
    const auto found = by_key_.find(key);
    if (found == by_key_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return &found->second->item;
  }

  // The same, for several threads at once. The use counts only when the item is about to go.
  const Item* Peek(const Key& key) const {
    const auto found = by_key_.find(key);
    if (found == by_key_.end()) return nullptr;
    std::atomic<bool>& was_peeked = found->second->was_peeked;
    if (!was_peeked.load(std::memory_order_relaxed)) was_peeked = true;
    return &found->second->item;
  }

  // Does nothing if the key is there. Returns what had to go, for the caller to destroy.
  std::vector<Item> Add(const Key& key, Item item, size_t weight) {
    std::vector<Item> dropped;
    if (by_key_.contains(key)) return dropped;
    entries_.emplace_front(key, std::move(item), weight, /*was_peeked=*/false);
    by_key_[key] = entries_.begin();
    for (weight_ += weight; weight_ > most_weight_ || entries_.size() > most_items_;) {
      if (entries_.back().was_peeked.exchange(false)) {
        entries_.splice(std::next(entries_.begin()), entries_, std::prev(entries_.end()));
        continue;
      }
      weight_ -= entries_.back().weight;
      by_key_.erase(entries_.back().key);
      dropped.push_back(std::move(entries_.back().item));
      entries_.pop_back();
    }
    return dropped;
  }

  void Erase(const Key& key) {
    const auto found = by_key_.extract(key);
    if (found.empty()) return;
    weight_ -= found.mapped()->weight;
    entries_.erase(found.mapped());
  }

  // Returns everything, for the caller to destroy.
  std::vector<Item> Clear() {
    std::vector<Item> dropped;
    for (Entry& entry : std::exchange(entries_, {})) dropped.push_back(std::move(entry.item));
    by_key_.clear();
    weight_ = 0;
    return dropped;
  }

 private:
  struct Entry {
    Key key;
    Item item;
    size_t weight;
    std::atomic<bool> was_peeked;
  };

  const size_t most_items_;
  const size_t most_weight_;
  size_t weight_ = 0;
  std::list<Entry> entries_;  // Most recently used first.
  absl::flat_hash_map<Key, typename std::list<Entry>::iterator> by_key_;
};

}  // namespace weir

#endif  // WEIR_BASE_LRU_H_
