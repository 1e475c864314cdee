#include "base/fork.h"

#include <pthread.h>

#include <array>
#include <atomic>
#include <thread>

namespace weir {
namespace {

struct Use {
  std::atomic<int64_t> users = 0;
  std::atomic<bool> was_inherited = false;
};

constinit std::array<Use, 3> uses;

constinit std::atomic<int> delays = 0;
constinit std::atomic<int> forks = 0;

// It was registered after OpenBLAS's own, and so runs first.
void BeforeFork() {
  ++forks;
  while (delays > 0) std::this_thread::sleep_for(std::chrono::microseconds(100));
}

void InParent() {
  --forks;
  forks.notify_all();
}

void InChild() {
  delays = forks = 0;
  for (Use& use : uses) {
    if (use.users > 0) use.was_inherited = true;
  }
}

}  // namespace

void BeginUse(Unforkable what) {
  [[maybe_unused]] static const int registered = pthread_atfork(BeforeFork, InParent, InChild);
  ++uses[static_cast<int>(what)].users;
}

void EndUse(Unforkable what) { --uses[static_cast<int>(what)].users; }

DelayFork::DelayFork(bool is_needed) : is_needed_(is_needed) {
  while (is_needed_) {
    ++delays;
    const int seen = forks;
    if (seen == 0) return;
    --delays;
    forks.wait(seen);
  }
}

DelayFork::~DelayFork() {
  if (is_needed_) --delays;
}

bool WasInherited(Unforkable what) {
  return uses[static_cast<int>(what)].was_inherited.load(std::memory_order_relaxed);
}

}  // namespace weir
