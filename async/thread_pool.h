// The executor that runs users' continuations.

#ifndef WEIR_ASYNC_THREAD_POOL_H_
#define WEIR_ASYNC_THREAD_POOL_H_

#include <memory>
#include "absl/functional/any_invocable.h"
#include "weir/executor.h"

namespace weir {

// Runs tasks in order of arrival, up to `concurrency` at once. Thread-safe. Its threads start as
// they are needed, and tasks may outlive it.
//
// A task may wait for a future that a later task completes, so one that waits does not count. Some
// thread is always left that does not wait: where none can be started, the wait is refused.
class ThreadPool final : public Executor {
 public:
  // Throws if it cannot start its first thread.
  explicit ThreadPool(int concurrency);
  ~ThreadPool() override;

  void Execute(absl::AnyInvocable<void()> task) override;

  // Waits until no task is queued or running, unless the caller is a task of any pool. From then on
  // no idle thread is kept, and a task for which none can be started runs in Execute().
  void Drain();

 private:
  class Shared;

  const std::shared_ptr<Shared> shared_;
};

}  // namespace weir

#endif  // WEIR_ASYNC_THREAD_POOL_H_
