// Where things go that are slow to destroy, or whose destructors are users' code.

#ifndef WEIR_ASYNC_DISPOSAL_H_
#define WEIR_ASYNC_DISPOSAL_H_

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>
#include "weir/executor.h"

namespace weir {

// Runs its tasks on another executor. If that falls behind, callers of KeepUp() take them over, so
// that a loop cannot make garbage faster than it is freed. Thread-safe; own it by shared_ptr.
class Disposal final : public Executor, public std::enable_shared_from_this<Disposal> {
 public:
  explicit Disposal(std::shared_ptr<Executor> executor) : executor_(std::move(executor)) {}

  void Execute(absl::AnyInvocable<void()> task) override;
  // For a thread that holds no lock, and may run users' code.
  void KeepUp();

 private:
  void RunPending();

  const std::shared_ptr<Executor> executor_;
  std::mutex mutex_;
  std::vector<absl::AnyInvocable<void()>> tasks_;
  std::atomic<size_t> count_ = 0;  // Of `tasks_`.
};

}  // namespace weir

#endif  // WEIR_ASYNC_DISPOSAL_H_
