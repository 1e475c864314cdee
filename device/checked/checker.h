// The state behind a checked device, and a test's handle on it.

#ifndef WEIR_DEVICE_CHECKED_CHECKER_H_
#define WEIR_DEVICE_CHECKED_CHECKER_H_

#include <array>
#include <condition_variable>
#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "device/checked/race_checker.h"
#include "device/device.h"

namespace weir {

enum class Fault : uint8_t { kAllocate, kAllocateHost, kCopy, kLaunch, kDisk };

// Thread-safe. Outlives the device, so a test can ask what was left behind.
class Checker {
 public:
  explicit Checker(uint64_t seed) : random_(seed) {}

  // Holds the stream called `name` before its next copy or launch, until Resume().
  void Stall(const std::string& name);
  void Resume(const std::string& name);
  // Waits until that stream has work held.
  void AwaitStalled(const std::string& name);

  // Fails the next `count` calls of a kind, or each with a probability.
  void FailNext(Fault fault, int count = 1);
  void FailRandomly(Fault fault, double probability);
  // The disk is not behind the seam, so whoever uses it asks this.
  absl::Status InjectDiskFault();
  // From now on every event reports an error, as after a CUDA context error.
  void LoseDevice();
  // Refuses allocations past this many live bytes, as when another program takes memory.
  void SetCapacity(size_t bytes);

  std::vector<std::string> violations() const;
  size_t live_bytes() const;  // Device memory.
  size_t peak_bytes() const;
  size_t live_host_bytes() const;

 private:
  friend class CheckedDevice;
  friend class CheckedEvent;
  friend class CheckedStream;

  // Both require `mutex_`.
  absl::Status Inject(Fault fault);
  absl::Status Health() const;

  // On a stream's thread, before a copy or launch: lets other streams overtake it.
  void TakeTurn(const std::string& name);

  struct FaultPlan {
    int next = 0;
    double probability = 0;
  };

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::mt19937_64 random_;
  RaceChecker races_;
  std::set<std::string> stalled_;
  std::set<std::string> held_;
  std::map<std::string, double> laziness_;
  uint64_t turns_ = 0;
  std::array<FaultPlan, 5> faults_;
  bool lost_ = false;
  size_t capacity_ = std::numeric_limits<size_t>::max();
  size_t live_bytes_ = 0;
  size_t peak_bytes_ = 0;
  size_t live_host_bytes_ = 0;
};

}  // namespace weir

#endif  // WEIR_DEVICE_CHECKED_CHECKER_H_
