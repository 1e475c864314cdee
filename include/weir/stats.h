// What a runtime has done.

#ifndef WEIR_STATS_H_
#define WEIR_STATS_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <map>
#include <string>

#pragma GCC visibility push(default)
namespace weir {

struct WorkStats {
  int64_t steps = 0;
  double seconds = 0;  // On the device. Some steps are timed, and the rest estimated from them.
  size_t bytes = 0;    // Read and written.
  int64_t allocations = 0;  // Blocks that came from the driver.
};

struct LatencyHistogram {
  static constexpr size_t kBuckets = 48;

  // From 2 us up to 16 s, rising by the square root of 2, and then infinity.
  static double UpperBound(size_t bucket);
  // The upper bound of the bucket that this fraction of the samples reaches. 0 if there are none.
  double Quantile(double fraction) const;
  int64_t count() const;

  std::array<int64_t, kBuckets> buckets = {};
  double seconds = 0;  // Their sum.
};

// Of the calls that can be batched, by how many ran together.
struct BatchHistogram {
  static constexpr size_t kBuckets = 16;

  // From 1, doubling, and then infinity.
  static double UpperBound(size_t bucket);
  int64_t count() const;

  std::array<int64_t, kBuckets> buckets = {};  // They count batches.
  int64_t calls = 0;                           // In them all.
};

// Summed over the devices.
struct RuntimeStats {
  int64_t requests = 0;        // Results asked for.
  int64_t refused = 0;         // Calls that found a queue full.
  int64_t cancelled = 0;       // Calls that were stopped, or whose tenant was closed.
  int64_t expired = 0;         // Calls that passed their deadline.
  int64_t queued = 0;          // Calls that are unfinished now.
  int64_t plans = 0;           // Graphs that were planned, since no executable was kept for them.
  int64_t routines = 0;        // Calls that ran as one unit, alone or in a batch.
  int64_t replays = 0;         // Of those, the ones that launched a recording.
  int64_t steps = 0;           // Kernels and tasks launched.
  int64_t reuse_hits = 0;      // Values that a request found computed, or being computed.
  int64_t hits_in_flight = 0;  // Those hits, by where the value was.
  int64_t hits_on_device = 0;
  int64_t hits_on_host = 0;  // Or on disk.
  double seconds_saved = 0;  // An estimate of what computing them again would have taken.
  int64_t evictions = 0;     // Values that left the device for lack of room.
  int64_t compilations = 0;
  int64_t allocations = 0;  // Blocks that came from the driver, and were not recycled.
  size_t uploaded_bytes = 0;
  size_t spilled_bytes = 0;
  size_t fetched_bytes = 0;  // From another device, or for Runtime::Defer.
  size_t peer_bytes = 0;     // Of those, the ones that did not go through the host.

  size_t device_bytes = 0;       // In values and workspaces now.
  size_t cached_bytes = 0;       // Of those, the results that nothing needs.
  size_t spare_bytes = 0;        // Kept for recycling. Counts against the budget too.
  size_t peak_device_bytes = 0;  // The most that device_bytes + spare_bytes has been.
  size_t slack_bytes = 0;        // What CUDA's pool has taken beyond that sum.
  size_t host_bytes = 0;         // Copies in the host cache now.
  size_t host_cached_bytes = 0;  // Of those, the results that nothing needs.
  size_t disk_bytes = 0;         // Copies on disk now.

  // Each has up to 1,024 names, and then "(other)". A fused kernel's name joins its operators with
  // "+". Requests without a label are under "".
  std::map<std::string, WorkStats> operators;
  std::map<std::string, WorkStats> labels;

  LatencyHistogram queue_latency;    // From a call to its first launch.
  LatencyHistogram request_latency;  // From a call to its last result, unless it was cut short.
  BatchHistogram batch_sizes;
};

// As a table.
std::ostream& operator<<(std::ostream& out, const RuntimeStats& stats);

// In Prometheus's text format, version 0.0.4.
std::string PrometheusText(const RuntimeStats& stats);

}  // namespace weir
#pragma GCC visibility pop

#endif  // WEIR_STATS_H_
