// An ordered map for entries that mostly leave before anyone asks for the order.

#ifndef WEIR_MEMORY_LAZY_ORDER_H_
#define WEIR_MEMORY_LAZY_ORDER_H_

#include <cstddef>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "memory/tuning.h"

namespace weir {

// Without a shortage of memory, a value in use thus costs a hash table's time and not a tree's.
template <typename Key, typename Entry>
class LazyOrder {
 public:
  void Add(const Key& key, const Entry& entry) {
    if (unsorted_.size() == kMostUnsortedVictims) Sorted();
    unsorted_.emplace(key, entry);
  }

  void Remove(const Key& key) {
    if (unsorted_.erase(key) == 0) sorted_.erase(key);
  }

  size_t size() const { return sorted_.size() + unsorted_.size(); }

  const absl::btree_map<Key, Entry>& Sorted() {
    if (unsorted_.empty()) return sorted_;
    sorted_.insert(unsorted_.begin(), unsorted_.end());
    unsorted_.clear();
    return sorted_;
  }

 private:
  absl::btree_map<Key, Entry> sorted_;
  absl::flat_hash_map<Key, Entry> unsorted_;
};

}  // namespace weir

#endif  // WEIR_MEMORY_LAZY_ORDER_H_
