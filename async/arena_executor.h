// The executor that runs users' continuations.

#ifndef WEIR_ASYNC_ARENA_EXECUTOR_H_
#define WEIR_ASYNC_ARENA_EXECUTOR_H_

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>

#include "async/parallel.h"
#include "weir/executor.h"

namespace weir {

// Runs tasks in order of arrival on up to `concurrency` oneTBB workers. Own it by shared_ptr.
//
// A task may wait for a future that a later task completes. Its worker is then lost to oneTBB,
// which has a fixed number for the whole process. So for each task that waits, in any executor, a
// plain thread may serve the queue too.
class ArenaExecutor final : public Executor, public std::enable_shared_from_this<ArenaExecutor> {
 public:
  explicit ArenaExecutor(int concurrency);
  ~ArenaExecutor() override;

  void Execute(absl::AnyInvocable<void()> task) override;

  // Waits until no task is queued or running. Returns at once if the caller is one of them.
  void Drain();

 private:
  class ReplaceWaiter;

  // Requires `mutex_`.
  void AddServerIfNeeded();
  void Serve(bool is_spare);

  const int concurrency_;
  Arena arena_;
  std::mutex mutex_;
  std::condition_variable drained_;
  std::deque<absl::AnyInvocable<void()>> tasks_;
  int workers_ = 0;  // Asked of the arena, started or not.
  int spares_ = 0;   // Plain threads.
  int running_ = 0;  // Tasks begun and not ended.
};

}  // namespace weir

#endif  // WEIR_ASYNC_ARENA_EXECUTOR_H_
