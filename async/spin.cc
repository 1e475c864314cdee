#include "async/spin.h"

#include <atomic>
#include <thread>

#include "async/parallel.h"

namespace weir {

bool SpinAheadOfCallers(absl::FunctionRef<bool()> done, Clock::duration limit) {
  static const bool has_cores_to_spare = CoreCount() >= 4;
  if (done()) return true;
  if (!has_cores_to_spare) return false;
  for (const Clock::time_point end = Clock::now() + limit; Clock::now() < end;) {
    std::this_thread::yield();
    if (done()) return true;
  }
  return false;
}

bool SpinUntil(absl::FunctionRef<bool()> done, Clock::duration limit) {
  static const int cores = CoreCount();
  static std::atomic<int> spinners = 0;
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
