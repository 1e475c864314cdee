// Whether something has come up lately, in a fixed amount of memory.

#ifndef WEIR_BASE_SIGHTINGS_H_
#define WEIR_BASE_SIGHTINGS_H_

#include <atomic>
#include <cstdint>
#include <vector>

namespace weir {

// Thread-safe. It forgets a hash once another has taken its place, and very rarely mistakes one.
class Sightings {
 public:
  explicit Sightings(size_t places) : prints_(places) {}

  // Notes the hash, and says whether it was there.
  bool Sight(uint64_t hash) {
    const uint32_t print = static_cast<uint32_t>(hash >> 32) | 1U;
    return prints_[hash % prints_.size()].exchange(print, std::memory_order_relaxed) == print;
  }

  void Forget() {
    for (std::atomic<uint32_t>& print : prints_) print.store(0, std::memory_order_relaxed);
  }

 private:
  std::vector<std::atomic<uint32_t>> prints_;
};

}  // namespace weir

#endif  // WEIR_BASE_SIGHTINGS_H_
