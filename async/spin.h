// Short busy waits, for when a sleep would cost more than the work waited for.

#ifndef WEIR_ASYNC_SPIN_H_
#define WEIR_ASYNC_SPIN_H_

#include <algorithm>
#include <chrono>
#include <mutex>

#include "absl/functional/function_ref.h"

namespace weir {

using Clock = std::chrono::steady_clock;

// Waking a sleeping thread takes some 50 us, which is 2.5% of this.
inline constexpr std::chrono::microseconds kSpinTime{2000};
// Long enough for a small request.
inline constexpr std::chrono::microseconds kBriefSpinTime{200};

// Polls `done` for at most `limit`, yielding now and then, and says whether it came true. A quarter
// of the process's cores may spin for all of that time, and the rest for kBriefSpinTime. Any other
// caller, and every caller on fewer than four cores, returns after one poll.
bool SpinUntil(absl::FunctionRef<bool()> done, Clock::duration limit = kSpinTime);

// The same for a thread that requests pass through, which does not give way to those that wait.
bool SpinAheadOfCallers(absl::FunctionRef<bool()> done, Clock::duration limit);

// Spins, and then naps between polls, for as long as it takes.
void PollUntil(absl::FunctionRef<bool()> done);

// For a mutex that every request takes, and none holds for long.
inline std::unique_lock<std::mutex> LockSoon(std::mutex& mutex) {
  constexpr int kTries = 48;
  constexpr int kLongestRest = 12;  // Each try takes the mutex's cache line from its holder.
  for (int i = 0; i < kTries; ++i) {
    if (mutex.try_lock()) return {mutex, std::adopt_lock};
    for (int rest = 0; rest <= std::min(i, kLongestRest); ++rest) __builtin_ia32_pause();
  }
  return std::unique_lock(mutex);
}

// How long to sleep between polls of something already awaited for `waited`: a small part of it.
inline Clock::duration NapAfter(Clock::duration waited) {
  return std::clamp<Clock::duration>(waited / 256, std::chrono::microseconds(20),
                                     std::chrono::milliseconds(1));
}

inline double Seconds(Clock::duration time) { return std::chrono::duration<double>(time).count(); }

}  // namespace weir

#endif  // WEIR_ASYNC_SPIN_H_
