// Where continuations run.

#ifndef WEIR_EXECUTOR_H_
#define WEIR_EXECUTOR_H_

#include "absl/functional/any_invocable.h"

#pragma GCC visibility push(default)
namespace weir {

// Implement this to run continuations on your server's own threads.
class Executor {
 public:
  virtual ~Executor() = default;

  // Arranges for `task` to run once. Thread-safe. A device's actor may be the caller, so this must
  // only queue the task. If the task is destroyed unrun, the futures that follow it fail.
  virtual void Execute(absl::AnyInvocable<void()> task) = 0;
};

}  // namespace weir
#pragma GCC visibility pop

#endif  // WEIR_EXECUTOR_H_
