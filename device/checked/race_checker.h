// Finds accesses to memory that no stream or event puts in order.

#ifndef WEIR_DEVICE_CHECKED_RACE_CHECKER_H_
#define WEIR_DEVICE_CHECKED_RACE_CHECKER_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "device/device.h"

namespace weir {

// Judges work as it is enqueued, by vector clocks, so a race is found whichever way it would have
// gone. Not thread-safe.
class RaceChecker {
 public:
  // For each stream, how many of its operations are known to come before.
  using VectorClock = std::vector<uint64_t>;

  int AddStream(std::string name);

  void Track(const void* data, size_t bytes);
  // Checks that the host has seen every access finish. Returns the size, or 0 if unknown.
  size_t Forget(const void* data);

  // One operation, next in `stream`.
  void Access(int stream, absl::Span<const Region> reads, absl::Span<const Region> writes);

  VectorClock Record(int stream) const;
  void Wait(int stream, const VectorClock& event);
  // The host saw `event` pass, so it comes before all that is enqueued from now on.
  void Observe(const VectorClock& event);

  void Report(std::string violation) { violations_.push_back(std::move(violation)); }
  const std::vector<std::string>& violations() const { return violations_; }

 private:
  struct Use {
    uintptr_t begin, end;
    int stream;
    uint64_t operation;
    bool is_write;
  };
  struct Allocation {
    size_t bytes;
    std::vector<Use> uses;  // Those that the host has not seen finish.
  };

  void Check(int stream, const Region& region, bool is_write);

  std::vector<std::string> names_;
  std::vector<VectorClock> clocks_;
  VectorClock host_;
  std::map<uintptr_t, Allocation> allocations_;
  std::vector<std::string> violations_;
};

}  // namespace weir

#endif  // WEIR_DEVICE_CHECKED_RACE_CHECKER_H_
