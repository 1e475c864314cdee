// Short busy waits, for when a sleep would cost more than the work waited for.

#ifndef WEIR_ASYNC_SPIN_H_
#define WEIR_ASYNC_SPIN_H_

#include <algorithm>
#include <chrono>

#include "absl/functional/function_ref.h"

namespace weir {

using Clock = std::chrono::steady_clock;

// Waking a sleeping thread takes some 50 us, which is 2.5% of this.
inline constexpr std::chrono::microseconds kSpinTime{2000};

// Polls `done` for at most `limit`, and says whether it came true. Only a quarter of the process's
// cores spin at once: any other caller returns after one poll.
bool SpinUntil(absl::FunctionRef<bool()> done, Clock::duration limit = kSpinTime);

// How long to sleep between polls of something already awaited for `waited`: a small part of it.
inline Clock::duration NapAfter(Clock::duration waited) {
  return std::clamp<Clock::duration>(waited / 256, std::chrono::microseconds(20),
                                     std::chrono::milliseconds(1));
}

}  // namespace weir

#endif  // WEIR_ASYNC_SPIN_H_
