// Requests that wait for their callers' streams.

#ifndef WEIR_RUNTIME_ACTOR_GATES_H_
#define WEIR_RUNTIME_ACTOR_GATES_H_

#include <list>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "runtime/actor/step.h"

namespace weir {

// Owned by a device's actor, which polls. So a request that waits holds no thread and no stream.
class Gates {
 public:
  // The steps of one job, which has a gate.
  void Add(std::vector<StepPtr> steps);

  // Calls `release` for each step whose gate has been passed, or has failed. If `is_aborted`, for
  // all.
  void Poll(bool is_aborted, absl::FunctionRef<void(const StepPtr&, const absl::Status&)> release);

  std::optional<Clock::time_point> next_poll() const {
    return waiting_.empty() ? std::nullopt : std::optional(next_poll_);
  }

 private:
  std::list<std::vector<StepPtr>> waiting_;  // Oldest first.
  Clock::time_point next_poll_;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_ACTOR_GATES_H_
