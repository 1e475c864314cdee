// Keeps callers of Materialize from running far ahead of a device.

#ifndef WEIR_RUNTIME_THROTTLE_H_
#define WEIR_RUNTIME_THROTTLE_H_

#include <cstddef>
#include <mutex>
#include <utility>
#include <vector>

#include "weir/future.h"

namespace weir {

// Thread-safe.
class Throttle {
 public:
  // Returns at once on a thread that may not wait.
  void AwaitRoom() {
    for (std::unique_lock lock(mutex_); calls_ >= kMostCalls || bytes_ >= kMostBytes; lock.lock()) {
      auto [promise, future] = Promise<void>::Create();
      waiting_.push_back(std::move(promise));
      lock.unlock();
      if (!std::move(future).Get().ok()) return;
    }
  }

  // A call, with the bytes of the inputs that it is the first to use.
  void Add(size_t bytes) {
    const std::scoped_lock lock(mutex_);
    ++calls_;
    bytes_ += bytes;
  }

  void Remove(size_t bytes) {
    std::unique_lock lock(mutex_);
    --calls_;
    bytes_ -= bytes;
    std::vector<Promise<void>> woken = std::exchange(waiting_, {});
    lock.unlock();
    for (Promise<void>& promise : woken) promise.Set(absl::OkStatus());
  }

 private:
  static constexpr int kMostCalls = 64;
  static constexpr size_t kMostBytes = size_t{1} << 30;

  std::mutex mutex_;
  int calls_ = 0;
  size_t bytes_ = 0;
  std::vector<Promise<void>> waiting_;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_THROTTLE_H_
