#include "runtime/batching/planners.h"

#include <utility>

#include "base/status.h"
#include "runtime/actor/device_actor.h"

namespace weir {

absl::Status Planners::Run(std::optional<Priority> priority, absl::AnyInvocable<void()> work) {
  const auto lock = LockSoon(mutex_);
  if (is_stopped_) return ShutDownError();
  std::unique_ptr<Worker>& worker =
      workers_[priority.has_value() ? static_cast<int>(*priority) : kPriorities];
  WEIR_RETURN_IF_ERROR(CatchExceptions([&] {
    if (worker == nullptr)
      worker = std::make_unique<Worker>(priority.has_value() ? "weir-batch" : "weir-buckets",
                                        kBriefSpinTime);
    return absl::OkStatus();
  }));
  worker->Post([work = std::move(work)]() mutable {
    CatchExceptions([&] {
      work();
      return absl::OkStatus();
    }).IgnoreError();
  });
  return absl::OkStatus();
}

void Planners::Stop() {
  decltype(workers_) stopped;  // Outlives the lock.
  const std::scoped_lock lock(mutex_);
  is_stopped_ = true;
  stopped.swap(workers_);
}

}  // namespace weir
