// Counting, and adding counts up.

#ifndef WEIR_RUNTIME_STATS_STATS_H_
#define WEIR_RUNTIME_STATS_STATS_H_

#include <array>
#include <atomic>

#include "async/spin.h"
#include "weir/stats.h"

namespace weir {

enum class FigureKind : uint8_t { kCounter, kGauge };

// Calls `visit(name, kind, member)` for each plain number of RuntimeStats.
template <typename Visit>
void ForEachFigure(Visit visit) {
  using enum FigureKind;
  visit("requests", kCounter, &RuntimeStats::requests);
  visit("refused", kCounter, &RuntimeStats::refused);
  visit("cancelled", kCounter, &RuntimeStats::cancelled);
  visit("expired", kCounter, &RuntimeStats::expired);
  visit("plans", kCounter, &RuntimeStats::plans);
  visit("routines", kCounter, &RuntimeStats::routines);
  visit("replays", kCounter, &RuntimeStats::replays);
  visit("steps", kCounter, &RuntimeStats::steps);
  visit("reuse_hits", kCounter, &RuntimeStats::reuse_hits);
  visit("hits_in_flight", kCounter, &RuntimeStats::hits_in_flight);
  visit("hits_on_device", kCounter, &RuntimeStats::hits_on_device);
  visit("hits_on_host", kCounter, &RuntimeStats::hits_on_host);
  visit("seconds_saved", kCounter, &RuntimeStats::seconds_saved);
  visit("evictions", kCounter, &RuntimeStats::evictions);
  visit("compilations", kCounter, &RuntimeStats::compilations);
  visit("allocations", kCounter, &RuntimeStats::allocations);
  visit("uploaded_bytes", kCounter, &RuntimeStats::uploaded_bytes);
  visit("spilled_bytes", kCounter, &RuntimeStats::spilled_bytes);
  visit("fetched_bytes", kCounter, &RuntimeStats::fetched_bytes);
  visit("peer_bytes", kCounter, &RuntimeStats::peer_bytes);
  visit("queued", kGauge, &RuntimeStats::queued);
  visit("device_bytes", kGauge, &RuntimeStats::device_bytes);
  visit("cached_bytes", kGauge, &RuntimeStats::cached_bytes);
  visit("spare_bytes", kGauge, &RuntimeStats::spare_bytes);
  visit("peak_device_bytes", kGauge, &RuntimeStats::peak_device_bytes);
  visit("slack_bytes", kGauge, &RuntimeStats::slack_bytes);
  visit("host_bytes", kGauge, &RuntimeStats::host_bytes);
  visit("host_cached_bytes", kGauge, &RuntimeStats::host_cached_bytes);
  visit("disk_bytes", kGauge, &RuntimeStats::disk_bytes);
}

// Calls `visit(name, member)`.
template <typename Visit>
void ForEachWorkFigure(Visit visit) {
  visit("steps", &WorkStats::steps);
  visit("seconds", &WorkStats::seconds);
  visit("bytes", &WorkStats::bytes);
  visit("allocations", &WorkStats::allocations);
}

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

// Thread-safe.
class BatchCounter {
 public:
  void Add(size_t calls);
  BatchHistogram Read() const;

 private:
  std::array<std::atomic<int64_t>, BatchHistogram::kBuckets> buckets_ = {};
  std::atomic<int64_t> calls_ = 0;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_STATS_STATS_H_
