#include "base/at_exit.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <future>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "base/fork.h"
#include "base/status.h"

namespace weir {
namespace {

// Never destroyed, since a static runtime may be destroyed after it would be.
struct Registry {
  static Registry& Get() {
    static auto* const registry = new Registry;
    return *registry;
  }
  std::mutex mutex;
  std::map<const void*, std::function<void()>> stops;
};

constinit std::atomic<int> holders = 0;  // Threads in HoldingOffExit().
constinit std::atomic<bool> refuses_holders = false;
constinit thread_local bool is_holder = false;

// A library may itself call exit().
void AwaitOtherHolders() {
  refuses_holders = true;
  while (holders > (is_holder ? 1 : 0)) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

void StopAll() {
  if (WasInherited(Unforkable::kRuntime)) return;
  std::unique_lock lock(Registry::Get().mutex);
  auto stops = std::exchange(Registry::Get().stops, {});
  lock.unlock();
  if (stops.empty()) return;
  std::promise<void> stopped;
  const std::future<void> done = stopped.get_future();
  std::thread stopper;
  CatchExceptions([&] {
    stopper = std::thread([stops = std::move(stops), stopped = std::move(stopped)]() mutable {
      for (const auto& [owner, stop] : stops) stop();
      stopped.set_value();
    });
    return absl::OkStatus();
  }).IgnoreError();
  if (stopper.joinable()) {
    if (done.wait_for(std::chrono::seconds(5)) == std::future_status::ready) return stopper.join();
    stopper.detach();
  }
  AwaitOtherHolders();
}

// Libraries register their own handlers as they are first used, so an atexit() of ours would run
// after some. The exiting thread's thread-locals are destroyed before any.
struct MainThreadWatch {
  ~MainThreadWatch() {
    if (syscall(SYS_gettid) == getpid()) StopAll();
  }
};

[[maybe_unused]] const bool kWatchesMainThread = [] {
  [[maybe_unused]] static thread_local const MainThreadWatch watch;
  return true;
}();

}  // namespace

absl::Status HoldingOffExit(absl::FunctionRef<absl::Status()> work) {
  if (std::exchange(is_holder, true)) return work();
  ++holders;
  const absl::Cleanup leave = [] {
    is_holder = false;
    --holders;
  };
  return refuses_holders ? absl::CancelledError("the process is exiting") : work();
}

void RenewExitHandler() {
  constexpr int64_t kMostHandlers = 1 << 16;  // Each takes 32 bytes for good.
  static std::atomic<int64_t> handlers = 0;
  if (handlers++ < kMostHandlers) std::atexit(StopAll);
}

void RunAtExit(const void* owner, std::function<void()> stop) {
  RenewExitHandler();
  const std::scoped_lock lock(Registry::Get().mutex);
  Registry::Get().stops[owner] = std::move(stop);
}

void ForgetAtExit(const void* owner) {
  const std::scoped_lock lock(Registry::Get().mutex);
  Registry::Get().stops.erase(owner);
}

}  // namespace weir
