// How a routine's time divides among its kernels.

#ifndef WEIR_RUNTIME_EXECUTABLE_TIME_SHARES_H_
#define WEIR_RUNTIME_EXECUTABLE_TIME_SHARES_H_

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <string>
#include <vector>

#include "absl/types/span.h"

namespace weir {

// Thread-safe once the steps are added. The shares are estimates until a run has been timed.
class TimeShares {
 public:
  // The kernels of one name.
  struct Part {
    std::string name;
    int64_t steps = 0;
    size_t bytes = 0;
    double share = 0;
  };

  // A timed run reads the device's clock twice at its start, which shows what a reading costs, and
  // again after each step.
  static constexpr size_t kFirstReadings = 2;

  void AddStep(const std::string& name, size_t bytes, double effort);
  void NoteReadings(absl::Span<const int64_t> nanoseconds);
  std::vector<Part> Parts() const;

 private:
  std::vector<size_t> part_of_;  // By step.
  mutable std::mutex mutex_;     // Guards the next, whose shares do not yet add up to 1.
  std::vector<Part> parts_;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_EXECUTABLE_TIME_SHARES_H_
