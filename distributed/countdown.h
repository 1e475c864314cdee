// A time limit on waiting for other ranks.

#ifndef WEIR_DISTRIBUTED_COUNTDOWN_H_
#define WEIR_DISTRIBUTED_COUNTDOWN_H_

#include <algorithm>
#include <utility>

#include "absl/time/time.h"
#include "async/spin.h"
#include "distributed/tuning.h"

namespace weir {

// Counts only the time in which it is being polled. So a job that is suspended and resumed as a
// whole does not take its own pause for the other ranks'. The limit may be infinite.
class Countdown {
 public:
  explicit Countdown(absl::Duration limit) : left_(limit) {}

  bool HasRunOut() {
    const Clock::time_point before = std::exchange(polled_, Clock::now());
    left_ -= absl::FromChrono(std::min<Clock::duration>(polled_ - before, kLongestCountedGap));
    return left_ < absl::ZeroDuration();
  }

 private:
  absl::Duration left_;
  Clock::time_point polled_ = Clock::now();
};

}  // namespace weir

#endif  // WEIR_DISTRIBUTED_COUNTDOWN_H_
