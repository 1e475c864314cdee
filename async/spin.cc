#include "async/spin.h"

#include <atomic>
#include <thread>

#include "async/parallel.h"

namespace weir {
namespace {

// A yield is a system call, which delays seeing the news. While few threads wait, it is seldom
// needed.
constexpr std::chrono::microseconds kTimeBetweenRareYields{25};

alignas(64) std::atomic<int> spinners = 0;

}  // namespace

bool SpinAheadOfCallers(absl::FunctionRef<bool()> done, Clock::duration limit) {
  static const int cores = CoreCount();
  if (done()) return true;
  if (cores < 4) return false;
  const Clock::time_point start = Clock::now();
  Clock::time_point next_yield = start;
  if (spinners.load(std::memory_order_relaxed) <= cores / 8) next_yield += kTimeBetweenRareYields;
  const Clock::duration between_yields = next_yield - start;
  for (Clock::time_point now = start; now - start < limit; now = Clock::now()) {
    if (now < next_yield) {
      __builtin_ia32_pause();
    } else {
      std::this_thread::yield();
      next_yield = now + between_yields;
    }
    if (done()) return true;
  }
  return false;
}

bool SpinUntil(absl::FunctionRef<bool()> done, Clock::duration limit) {
  static const int cores = CoreCount();
  if (done()) return true;
  const int others = spinners.fetch_add(1, std::memory_order_relaxed);
  if (others >= cores / 4) limit = std::min<Clock::duration>(limit, kBriefSpinTime);
  const bool finished = others < cores && SpinAheadOfCallers(done, limit);
  spinners.fetch_sub(1, std::memory_order_relaxed);
  return finished;
}

void PollUntil(absl::FunctionRef<bool()> done) {
  const Clock::time_point start = Clock::now();
  for (bool finished = SpinUntil(done); !finished; finished = done())
    std::this_thread::sleep_for(NapAfter(Clock::now() - start));
}

}  // namespace weir
