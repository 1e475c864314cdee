// The steps that are waiting to read a value.

#ifndef WEIR_MEMORY_QUEUED_STEPS_H_
#define WEIR_MEMORY_QUEUED_STEPS_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>

#include "absl/container/inlined_vector.h"

namespace weir {

// Steps are added in order, and mostly removed in order. The few that are usual take no allocation.
class QueuedSteps {
 public:
  void Add(uint64_t step) {
    if (steps_.empty() || steps_.back().step != step) steps_.push_back({step});
  }

  void Remove(uint64_t step) {
    const auto found = std::ranges::lower_bound(steps_, step, {}, &Entry::step);
    if (found == steps_.end() || found->step != step || std::exchange(found->is_gone, true)) return;
    while (first_ < steps_.size() && steps_[first_].is_gone) ++first_;
    if (2 * ++gone_ <= steps_.size()) return;
    steps_.erase(std::ranges::remove(steps_, true, &Entry::is_gone).begin(), steps_.end());
    first_ = gone_ = 0;
  }

  std::optional<uint64_t> first() const {
    return first_ < steps_.size() ? std::optional(steps_[first_].step) : std::nullopt;
  }

 private:
  struct Entry {
    uint64_t step;
    bool is_gone = false;
  };

  absl::InlinedVector<Entry, 2> steps_;
  size_t first_ = 0;
  size_t gone_ = 0;
};

}  // namespace weir

#endif  // WEIR_MEMORY_QUEUED_STEPS_H_
