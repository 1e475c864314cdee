// What happens when a thread is about to wait for a future.

#ifndef WEIR_ASYNC_WAIT_POLICY_H_
#define WEIR_ASYNC_WAIT_POLICY_H_

#include "absl/status/status.h"

namespace weir {

// Governs the thread that constructs it, until it is destroyed. Policies nest.
class WaitPolicy {
 public:
  WaitPolicy();
  virtual ~WaitPolicy();
  WaitPolicy(const WaitPolicy&) = delete;
  WaitPolicy& operator=(const WaitPolicy&) = delete;

  // The calling thread's innermost policy, or null.
  static WaitPolicy* Current();

  // An error refuses the wait. Otherwise AfterWait() follows it.
  virtual absl::Status BeforeWait() = 0;
  virtual void AfterWait() {}

 private:
  WaitPolicy* const outer_;
};

// For a thread that others depend on to make progress.
class RefuseWaits final : public WaitPolicy {
 public:
  absl::Status BeforeWait() override {
    return absl::FailedPreconditionError(
        "waiting here could deadlock a device: declare the custom task blocking, or give the "
        "callback an executor");
  }
};

// Marks the thread that constructs it as running a custom task's callback, until it is destroyed.
class InsideTask {
 public:
  InsideTask();
  ~InsideTask();
  InsideTask(const InsideTask&) = delete;
  InsideTask& operator=(const InsideTask&) = delete;
};

bool IsInsideTask();

// Whether a runtime that stops may wait for the calling thread: it is an actor or a Worker.
bool IsRuntimeThread();
void MarkRuntimeThread();

}  // namespace weir

#endif  // WEIR_ASYNC_WAIT_POLICY_H_
