// Whether something has come up lately, in a fixed amount of memory.

#ifndef WEIR_BASE_SIGHTINGS_H_
#define WEIR_BASE_SIGHTINGS_H_

#include <atomic>
#include <cstdint>
#include <vector>

namespace weir {

// Thread-safe. Hashes share sets of a few places, so that two which come in turn cannot keep each
// other out. It forgets one once its set has filled with newer ones, and very rarely mistakes one.
class Sightings {
 public:
  explicit Sightings(size_t places) : prints_((places / kWays + 1) * kWays) {}

  // Notes the hash, and says whether it was there.
  bool Sight(uint64_t hash) {
    const uint32_t print = static_cast<uint32_t>(hash >> 32) | 1U;
    std::atomic<uint32_t>* const set = &prints_[hash % (prints_.size() / kWays) * kWays];
    uint32_t moved = print;  // The newest comes first.
    for (size_t way = 0; way < kWays; ++way) {
      moved = set[way].exchange(moved, std::memory_order_relaxed);
      if (moved == print) return true;
    }
    return false;
  }

  void Forget() {
    for (std::atomic<uint32_t>& print : prints_) print.store(0, std::memory_order_relaxed);
  }

 private:
  static constexpr size_t kWays = 4;

  std::vector<std::atomic<uint32_t>> prints_;
};

}  // namespace weir

#endif  // WEIR_BASE_SIGHTINGS_H_
