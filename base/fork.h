// What a forked child inherits and cannot use: its parent's threads and CUDA state are not there.

#ifndef WEIR_BASE_FORK_H_
#define WEIR_BASE_FORK_H_

#include <cstdint>

namespace weir {

enum class Unforkable : uint8_t { kRuntime, kCuda, kThreadPool };

// Counts a user of `what` in this process. Thread-safe, as are the others.
void BeginUse(Unforkable what);
void EndUse(Unforkable what);

// Whether it had a user when this process, or an ancestor, was forked.
bool WasInherited(Unforkable what);

// While one lives, fork() waits. OpenBLAS hangs the parent if it forks in the middle of a call.
class DelayFork {
 public:
  explicit DelayFork(bool is_needed);
  ~DelayFork();
  DelayFork(const DelayFork&) = delete;
  DelayFork& operator=(const DelayFork&) = delete;

 private:
  const bool is_needed_;
};

}  // namespace weir

#endif  // WEIR_BASE_FORK_H_
