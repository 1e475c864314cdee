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
#include <optional>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "async/spin.h"
#include "device/checked/race_checker.h"
#include "device/device.h"

namespace weir {

enum class Fault : uint8_t { kAllocate, kAllocateHost, kCopy, kLaunch, kDisk };

// Thread-safe. Outlives the device, so a test can ask what was left behind.
class Checker {
 public:
  // Races are found between its device's streams and those of a `sibling` too.
  explicit Checker(uint64_t seed, const Checker* sibling = nullptr)
      : shared_(sibling != nullptr ? sibling->shared_ : std::make_shared<Shared>()),
        random_(seed) {}

  // Call before the device is made. It then reports these rates.
  void SetRates(const Rates& rates) { rates_ = rates; }
  // From now on the device runs one kernel at a time, each for `kernel`, and beside those one copy
  // at a time, at the rate for the host. No stream is delayed at random.
  void ModelTimes(Clock::duration kernel);
  // The modelled time of its kernels and copies so far, added up.
  Clock::duration modelled_time() const;

  // Holds the stream called `name` before its next copy or launch, until Resume().
  void Stall(const std::string& name);
  void Resume(const std::string& name);
  // Waits until that stream has work held.
  void AwaitStalled(const std::string& name);

  // A handle that stands for an idle stream of the program's. While `name` is stalled, what is
  // recorded on it does not pass. Any other handle is always idle.
  CUstream_st* ForeignStream(const std::string& name);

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
  friend class CheckedForeignEvent;
  friend class CheckedStream;

  // Both require `mutex_`.
  absl::Status Inject(Fault fault);
  absl::Status Health() const;

  // On a stream's thread, before a copy or launch: lets other streams overtake it.
  void TakeTurn(const std::string& name, std::optional<size_t> copied_bytes);
  void Dawdle(const std::string& name, std::unique_lock<std::mutex>& lock);

  struct Shared {
    std::mutex mutex;
    RaceChecker races;
  };

  struct FaultPlan {
    int next = 0;
    double probability = 0;
  };

  const std::shared_ptr<Shared> shared_;
  std::mutex& mutex_ = shared_->mutex;
  std::condition_variable changed_;
  std::mt19937_64 random_;
  RaceChecker& races_ = shared_->races;
  Rates rates_;
  std::optional<Clock::duration> kernel_time_;
  Clock::duration modelled_time_{};
  Clock::time_point kernels_end_, copies_end_;
  std::set<std::string> stalled_;
  std::set<std::string> held_;
  std::map<CUstream_st*, std::unique_ptr<std::string>> foreign_;  // Their names.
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
