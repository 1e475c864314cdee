#include "async/disposal.h"

#include <utility>

namespace weir {

void Disposal::Execute(absl::AnyInvocable<void()> task) {
  std::unique_lock lock(mutex_);
  tasks_.push_back(std::move(task));
  const bool is_first = (count_ = tasks_.size()) == 1;
  lock.unlock();
  if (is_first) executor_->Execute([self = shared_from_this()] { self->RunPending(); });
}

void Disposal::KeepUp() {
  constexpr size_t kMostPending = 4;
  if (count_.load(std::memory_order_relaxed) > kMostPending) RunPending();
}

void Disposal::RunPending() {
  std::unique_lock lock(mutex_);
  std::vector<absl::AnyInvocable<void()>> tasks = std::exchange(tasks_, {});
  count_ = 0;
  lock.unlock();
  for (absl::AnyInvocable<void()>& task : tasks) task();
}

}  // namespace weir
