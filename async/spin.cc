#include "async/spin.h"

#include <atomic>
#include <thread>

#include "async/parallel.h"

namespace weir {

bool SpinUntil(absl::FunctionRef<bool()> done, Clock::duration limit) {
  static const int most_spinners = CoreCount() / 4;
  static std::atomic<int> spinners = 0;
  bool finished = done();
  if (finished) return true;
  if (spinners.fetch_add(1, std::memory_order_relaxed) < most_spinners) {
    const Clock::time_point end = Clock::now() + limit;
    while (!finished && Clock::now() < end) {
      std::this_thread::yield();
      finished = done();
    }
  }
  spinners.fetch_sub(1, std::memory_order_relaxed);
  return finished;
}

}  // namespace weir
