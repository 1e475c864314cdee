// The threads that plan batches, since an actor or a lane must not.

#ifndef WEIR_RUNTIME_BATCHING_PLANNERS_H_
#define WEIR_RUNTIME_BATCHING_PLANNERS_H_

#include <array>
#include <memory>
#include <mutex>
#include <optional>

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "async/worker.h"
#include "runtime/jobs/account.h"

namespace weir {

// Thread-safe. Each priority has a thread, and so has work that no request waits for. They start
// when first needed.
class Planners {
 public:
  // With an error, the work is destroyed instead. An exception only ends it.
  absl::Status Run(std::optional<Priority> priority, absl::AnyInvocable<void()> work);
  // Waits for the work that has come, and refuses any more.
  void Stop();

 private:
  std::mutex mutex_;  // Guards the rest.
  std::array<std::unique_ptr<Worker>, kPriorities + 1> workers_;
  bool is_stopped_ = false;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_BATCHING_PLANNERS_H_
