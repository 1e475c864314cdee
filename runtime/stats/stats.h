// Counting, and adding counts up.

#ifndef WEIR_RUNTIME_STATS_STATS_H_
#define WEIR_RUNTIME_STATS_STATS_H_

#include <array>
#include <atomic>

#include "async/spin.h"
#include "weir/stats.h"

namespace weir {

void Accumulate(WorkStats& total, const WorkStats& part);
void Accumulate(RuntimeStats& total, const RuntimeStats& part);

// Thread-safe.
class LatencyCounter {
 public:
  void Add(Clock::duration latency);
  LatencyHistogram Read() const;

 private:
  std::array<std::atomic<int64_t>, LatencyHistogram::kBuckets> buckets_ = {};
  std::atomic<int64_t> nanoseconds_ = 0;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_STATS_STATS_H_
